"""Lists the work that was timed apart from the steps, and takes it out of the clean timing."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from profine_ls.attribution.spikes import usual_steps
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.probe.wire.training import EpochEnds, IntervalWork, WorkKind
from profine_ls.records.profile import PeriodicWork

LEAST_MS = 20.0  # Shorter work is seen by only a few samples.
_LEAST_PART = 0.1  # A line with less of an interval's work is counted with the largest.
# In a shorter epoch, the work between two is part of the usual step.
_LEAST_STEPS_PER_EPOCH = 3


def work_apart(result: ProbeResult, step_ms: float) -> list[PeriodicWork]:
    ends = result.epoch_ends
    per_epoch = ends.steps_per_epoch if ends else None
    in_intervals = (work for each in result.intervals for work in _of_interval(each, per_epoch))
    return [*_between_epochs(ends, step_ms), *in_intervals]


def longest_period(result: ProbeResult, apart: Sequence[PeriodicWork]) -> int:
    """Return the steps of an epoch, or else those between two occurrences of the rarest work."""
    per_epoch = result.epoch_ends.steps_per_epoch if result.epoch_ends else None
    return math.ceil(per_epoch or max((work.every or 0 for work in apart), default=0))


def occurrences(work: PeriodicWork, result: ProbeResult, steps: int) -> float | None:
    """Return how often the work comes in this many steps, or in one if there is no number."""
    # What the script did on its way out, it does once.
    is_last = work.every_epochs and result.epoch_ends and result.epoch_ends.is_last
    return work.every and (1.0 if is_last and steps else (steps or 1) / work.every)


def without_it(clean_ms: Sequence[float], apart: Sequence[PeriodicWork]) -> list[float]:
    """Return the clean steps, with the median in place of those that met this work."""
    periods = {work.every for work in apart if work.every}
    met = sum(math.ceil(len(clean_ms) / every) for every in periods)
    slow = set(range(len(clean_ms))) - set(usual_steps(clean_ms))
    # Work that only doubles a step, or less, would not stand out.
    least_ms = min((work.ms for work in apart), default=math.inf) / 2
    usual_ms = statistics.median(clean_ms)
    slowest = sorted(slow, key=lambda index: -clean_ms[index])[:met]
    replaced = {index for index in slowest if clean_ms[index] - usual_ms >= least_ms}
    return [usual_ms if index in replaced else ms for index, ms in enumerate(clean_ms)]


def _between_epochs(seen: EpochEnds | None, step_ms: float) -> Iterator[PeriodicWork]:
    if seen is None or (seen.steps_per_epoch or math.inf) < _LEAST_STEPS_PER_EPOCH:
        return
    times: dict[tuple[str, int, WorkKind], dict[int, float]] = defaultdict(dict)
    for number, end in enumerate(seen.ends):
        for work in end:
            # The rest of the last step's own iteration, and a usual batch, are in there too.
            own_ms = step_ms if work.kind in ("other", "loading") else 0.0
            if work.ms >= LEAST_MS / 4 + own_ms:
                times[work.file, work.line, work.kind][number] = work.ms
    for (file, line, kind), by_end in times.items():
        gaps = [later - earlier for earlier, later in pairwise(by_end)]
        epochs = statistics.median(gaps) if gaps else 1.0 if len(seen.ends) == 1 else None
        every = epochs * seen.steps_per_epoch if epochs and seen.steps_per_epoch else None
        ms = statistics.median(by_end.values())
        if ms >= LEAST_MS or len(gaps) >= len(seen.ends) / 2:
            yield PeriodicWork(
                file=file,
                line=line,
                ms=ms,
                every=every,
                kind=kind,
                every_epochs=epochs,
                is_apart=True,
            )


def _of_interval(seen: IntervalWork, steps_per_epoch: float | None) -> Iterator[PeriodicWork]:
    every: float | None = seen.every
    if seen.counts_epochs:
        every = steps_per_epoch and seen.every * steps_per_epoch
    total_ms = sum(work.ms for work in seen.work)
    if total_ms < LEAST_MS:
        return
    largest, *others = sorted(seen.work, key=lambda work: -work.ms)
    listed = [work for work in others if work.ms >= _LEAST_PART * total_ms or work.kind == "saving"]
    for work in (largest, *listed):
        yield PeriodicWork(
            file=work.file,
            line=work.line,
            ms=total_ms - sum(each.ms for each in listed) if work is largest else work.ms,
            every=every,
            kind=work.kind,
            every_epochs=seen.every if seen.counts_epochs else None,
            is_apart=True,
        )
