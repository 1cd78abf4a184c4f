"""Finds the work that only some steps do, such as evaluation, logging and checkpointing."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from profine_ls.attribution.attribute import INPUT_REGIONS, Attribution
from profine_ls.attribution.host_time import Steps, step_weights
from profine_ls.attribution.spikes import steady_mean, without_rare_spikes
from profine_ls.probe.wire.results import LineSample
from profine_ls.probe.wire.training import WorkKind
from profine_ls.records.base import Location
from profine_ls.records.profile import LineCost, PeriodicWork, SlowStep, Unevenness
from profine_ls.source.text import FileLine

_MIN_PART_OF_A_STEP, _MOSTLY, _UNEVEN = 0.1, 0.75, 1.2
# A busy machine takes the core away for this long.
_JITTER_MS = 50.0
_CALLS: dict[WorkKind, re.Pattern[str]] = {
    "saving": re.compile(r"(save|checkpoint|dump)\w*\("),
    "evaluation": re.compile(r"(eval|validat|estimate_loss|\btest)\w*\("),
}


def loading_lines(attribution: Attribution) -> set[FileLine]:
    """Return the lines that the trace shows in a loader for longer than in operators elsewhere.

    Time in neither tells nothing: a worker that wakes often takes the core just after the loader.
    """
    surplus: dict[FileLine, float] = defaultdict(float)
    for charge, amounts in attribution.charges.items():
        if charge.running and charge.region in INPUT_REGIONS:
            surplus[charge.running] += amounts.host
        elif charge.running and charge.category:
            surplus[charge.running] -= amounts.host + amounts.device
    return {place for place, ms in surplus.items() if ms > 0}


def periodic_work(
    steps: Steps,
    clean_ms: Sequence[float],
    costs: Sequence[LineCost],
    loading: Collection[FileLine],
    text_of: Callable[[str, int], str],
) -> list[tuple[PeriodicWork, float]]:
    """Return the lines that ran in at most half of the steps, each with its cost in a mean step.

    That cost includes the line's callees, and comes from the same figures as the lines' costs.
    """
    seen: dict[FileLine, list[tuple[int, LineSample]]] = defaultdict(list)
    for number, step in enumerate(steps):
        for sample in step:
            seen[sample.file, sample.line].append((number, sample))
    rare = {place for place, times in seen.items() if place[0] and len(times) <= len(steps) / 2}
    step_ms = statistics.median(sum(sample.ms for sample in step) for step in steps)
    own_ms, weights = {cost.key: cost.cost_ms for cost in costs}, step_weights(steps, clean_ms)
    loaded_ms = [_loaded_in_calls(step, loading, rare) for step in steps]
    found = []
    for file, line in rare:
        times = seen[file, line]
        ms = statistics.fmean(sample.ms + sample.callee_ms for _, sample in times)
        if times[0][1].caller in rare or ms < _MIN_PART_OF_A_STEP * step_ms:
            continue
        gaps = [later - earlier for (earlier, _), (later, _) in pairwise(times)]
        text = text_of(file, line)
        kind = next((kind for kind, call in _CALLS.items() if call.search(text)), None)
        # Waiting for a batch is charged to the lines that make it, whichever line asks.
        waited_ms = statistics.fmean(
            sample.ms * ((file, line) in loading) + min(sample.callee_ms, loaded_ms[number])
            for number, sample in times
        )
        if not kind and waited_ms > _MOSTLY * ms:
            continue
        every = statistics.median(gaps) if gaps else None
        work = PeriodicWork(file=file, line=line, ms=ms, every=every, kind=kind or "other")
        below_ms = sum(weights[number] * sample.callee_ms for number, sample in times)
        found.append((work, own_ms.get((file, line), 0.0) + below_ms))
    return sorted(found, key=lambda each: -each[0].ms)


def _loaded_in_calls(
    step: Sequence[LineSample], loading: Collection[FileLine], callers: Collection[FileLine]
) -> float:
    """Return the step's time on loading lines in the functions that these lines call."""
    called: set[FileLine] = set()
    deeper = callers
    while deeper:
        deeper = {(sample.file, sample.line) for sample in step if sample.caller in deeper} - called
        called |= deeper
    loaded = called.intersection(loading)
    return sum(sample.ms for sample in step if (sample.file, sample.line) in loaded)


def unevenness(steps: Steps, clean_ms: Sequence[float], explained_ms: float) -> Unevenness | None:
    """Name the line that lifts the mean step above the median, beyond what is explained."""
    median_ms = statistics.median(clean_ms)
    if steady_mean(clean_ms) - explained_ms <= _UNEVEN * median_ms:
        return None
    quarter = max(1, len(clean_ms) // 4)
    if statistics.median(clean_ms[-quarter:]) > _UNEVEN * statistics.median(clean_ms[:quarter]):
        return Unevenness(place=None, grows_slower=True)
    times: dict[FileLine, list[float]] = defaultdict(lambda: [0.0] * len(steps))
    for number, step in enumerate(steps):
        for sample in step:
            times[sample.file, sample.line][number] = sample.ms
    excess = {place: statistics.fmean(ms) - statistics.median(ms) for place, ms in times.items()}
    file, line = max(excess, key=excess.__getitem__, default=("", 0))
    stands_out = file and excess[file, line] >= (_UNEVEN - 1) / 2 * median_ms
    return Unevenness(place=Location(file=file, line=line) if stands_out else None)


def slow_steps(durations: Sequence[float], first_step: int) -> list[SlowStep]:
    steady, usual = set(without_rare_spikes(durations)), statistics.median(durations)
    return [
        SlowStep(step=first_step + index, extra_ms=ms - usual)
        for index, ms in enumerate(durations)
        if index not in steady and ms - usual > _JITTER_MS
    ]
