"""Where a run's processes are, once its steps have stopped."""

from collections import defaultdict
from collections.abc import Sequence

from profine_ls.probe.wire.events import Position

_MAX_PLACES = 6


def stall(positions: Sequence[Position]) -> str:
    return f"Training has stopped at step {next_step(positions):,}: {whereabouts(positions)}."


def next_step(positions: Sequence[Position]) -> int:
    return min((each.steps for each in positions if each.worker is None), default=0) + 1


def whereabouts(positions: Sequence[Position]) -> str:
    """Name each place once, with all the processes that are there."""
    places: dict[tuple[str, bool], list[Position]] = defaultdict(list)
    for each in positions:
        waiting = f"waiting in {each.waits_in} " if each.waits_in else ""
        places[f"{waiting}at {each.file}:{each.line}", each.worker is None].append(each)
    told = [f"{_subject(there)} {place}" for (place, _), there in places.items()]
    return "; ".join(told[:_MAX_PLACES]) + ("; and more" if len(told) > _MAX_PLACES else "")


def _subject(there: Sequence[Position]) -> str:
    ranks = sorted({each.rank for each in there if each.rank is not None})
    of_ranks = f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}" if ranks else ""
    verb = "are" if len(there) > 1 else "is"
    if there[0].worker is None:
        return f"{of_ranks or 'the script'} {verb}"
    workers = f"{len(there)} workers" if len(there) > 1 else f"worker {there[0].worker}"
    return f"{workers} of {of_ranks} {verb}" if ranks else f"{workers} {verb}"
