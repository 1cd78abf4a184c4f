"""Compares the cost of each line in two versions."""

from collections.abc import Iterator, Sequence

from profine_ls.records.cells import with_cells
from profine_ls.records.profile import MIN_HOT_SHARE, LineCost, ProfileRecord
from profine_ls.records.run_comparison import ComparedLine
from profine_ls.source.moves import followed_lines
from profine_ls.source.project import Files
from profine_ls.source.text import FileLine

# A line is blamed for this part of a slowdown or more. Less is within a profile's noise.
_MIN_BLAME, _MAX_BLAMED = 0.2, 5
# A costly line varies by this part of itself, so a smaller rise must be most of the slowdown.
_OWN_NOISE, _MOST = 0.2, 0.5


def compared_lines(
    before: Sequence[LineCost], after: Sequence[LineCost], old: Files, new: Files
) -> Iterator[ComparedLine]:
    now = {cost.key: cost for cost in after}
    followed = followed_lines(old, new, [cost.key for cost in before], now)
    for cost in before:
        place = followed.get(cost.key)
        successor = now.pop(place, None) if place else None
        if max(cost.share, successor.share if successor else 0) < MIN_HOT_SHARE:
            continue
        if place is None:
            yield _line(cost.key, old, cost.cost_ms, None)
        else:
            yield _line(place, new, cost.cost_ms, successor.cost_ms if successor else 0.0)
    kept = set(followed.values())
    for place, cost in now.items():
        if cost.share >= MIN_HOT_SHARE:
            yield _line(place, new, 0.0 if place in kept else None, cost.cost_ms)


def scaled_to(profile: ProfileRecord, step_ms: float) -> list[LineCost]:
    """Scale the lines to `step_ms`, since only the shares of two profiles are comparable."""
    return [cost.model_copy(update={"cost_ms": cost.share * step_ms}) for cost in profile.lines]


def to_blame(lines: Sequence[ComparedLine], slowdown_ms: float) -> list[ComparedLine]:
    """Return the lines that explain a slowdown, worst first, or none if it is spread thinly."""

    def least_rise_ms(line: ComparedLine) -> float:
        noise_ms = min(_OWN_NOISE * (line.before_ms or 0), _MOST * slowdown_ms)
        return max(_MIN_BLAME * slowdown_ms, noise_ms)

    risen = [line for line in lines if line.change_ms >= least_rise_ms(line)]
    return sorted(risen, key=lambda line: -line.change_ms)[:_MAX_BLAMED]


def _line(
    place: FileLine, files: Files, before_ms: float | None, after_ms: float | None
) -> ComparedLine:
    file, line = place
    source = files[file].line(line).strip() if file in files else ""
    found = ComparedLine(
        file=file, line=line, source=source, before_ms=before_ms, after_ms=after_ms
    )
    return with_cells(found, files)
