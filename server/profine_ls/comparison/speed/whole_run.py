"""Estimates what an edit gains on the whole training, from the steps and the work outside them.

The two are timed apart and have an interval each. The whole's interval takes the worst of both
for its one end and the best of both for its other, so that it holds whenever they do.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from profine_ls.attribution import occasional
from profine_ls.comparison.speed.timing import Pair
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.changes import Speedup, WholeRunGain
from profine_ls.records.profile import START_UP, STEPS, PeriodicWork

Estimator = Callable[[Sequence[Pair]], Speedup]
# This is a number of steps, or else of epochs, and which of the two it is.
_Period = tuple[float, bool]
_BETWEEN_EPOCHS: _Period = (0.0, True)
_Scaled = tuple[PeriodicWork, float]  # The number says how often the work comes.


class OutsidePair(NamedTuple):
    """Holds a real start of each side, which went on to the work that comes now and then."""

    baseline: ProbeResult
    candidate: ProbeResult


def whole_run_gain(
    step_pairs: Sequence[Pair],
    outside: Sequence[OutsidePair],
    total_steps: int | None,
    of_steps: Estimator,
    of_outside: Estimator,
) -> WholeRunGain | None:
    """Return the gain, or None if the runs show neither a length nor any rare work."""
    first = outside[0].baseline
    total_steps = total_steps or first.planned_steps
    steps = total_steps or occasional.longest_period(first, _work_apart(first))
    parts = [_parts(pair, steps, has_start_up=bool(total_steps)) for pair in outside]
    if not steps or not all(before and after for before, after in parts):
        return None
    apart = [_work_apart(run) for run in outside[0]]
    plain = [Pair(*map(occasional.without_it, pair, apart)) for pair in step_pairs]
    in_steps = of_steps(plain)
    elsewhere = of_outside([Pair([sum(old.values())], [sum(new.values())]) for old, new in parts])
    before, after = (_mean(side) for side in zip(*parts, strict=True))
    steps_ms = steps * statistics.fmean(ms for pair in plain for ms in pair.baseline_ms)
    outside_ms = sum(before.values())

    def gain(step_gain: float, outside_gain: float) -> float:
        return (steps_ms + outside_ms) / (steps_ms / step_gain + outside_ms / outside_gain)

    return WholeRunGain(
        speedup=Speedup(
            estimate=gain(in_steps.estimate, elsewhere.estimate),
            low=gain(in_steps.low, elsewhere.low),
            high=gain(in_steps.high, elsewhere.high),
        ),
        steps=steps,
        is_whole=bool(total_steps),
        has_unseen_work=any(_unseen_work(run) for pair in outside for run in pair),
        baseline_ms={**before, STEPS: steps_ms},
        candidate_ms={**after, STEPS: steps_ms / in_steps.estimate},
        pairs=len(outside),
    )


def _parts(
    pair: OutsidePair, steps: int, has_start_up: bool
) -> tuple[dict[str, float], dict[str, float]]:
    """Return each side's time outside the steps, by the kind of work."""
    old, new = (_by_period(run, steps) for run in pair)
    was_hurried = _unseen_work(pair.candidate) > _unseen_work(pair.baseline)
    for period, works in old.items():
        # Work that the candidate's run did not show may still be there, and costs what it did.
        is_unknown = period not in _timed_periods(pair.candidate)
        if is_unknown or (was_hurried and _total(new[period]) < _total(works)):
            new[period] = works
        elif not new[period]:  # It has become too short to be listed.
            work, times = max(works, key=lambda each: each[1])
            least_ms = min(work.ms, occasional.LEAST_MS)
            new[period] = [(work.model_copy(update={"ms": least_ms}), times)]

    def by_kind(run: ProbeResult, periods: dict[_Period, list[_Scaled]]) -> dict[str, float]:
        parts = defaultdict(float, {START_UP: run.startup_ms} if has_start_up else {})
        for work, times in (each for works in periods.values() for each in works):
            parts[work.kind] += times * work.ms
        return parts

    return by_kind(pair.baseline, old), by_kind(pair.candidate, new)


def _by_period(run: ProbeResult, steps: int) -> dict[_Period, list[_Scaled]]:
    found: dict[_Period, list[_Scaled]] = defaultdict(list)
    for work in _work_apart(run):
        if times := occasional.occurrences(work, run, steps):
            own = (work.every_epochs, True) if work.every_epochs else (work.every or 0.0, False)
            found[own if own in _timed_periods(run) else _BETWEEN_EPOCHS].append((work, times))
    return found


def _timed_periods(run: ProbeResult) -> set[_Period]:
    periods = {(each.every, each.counts_epochs) for each in run.intervals}
    return periods | ({_BETWEEN_EPOCHS} if run.epoch_ends and run.epoch_ends.ends else set())


def _work_apart(run: ProbeResult) -> list[PeriodicWork]:
    return occasional.work_apart(run, statistics.median(filter(None, run.step_ms)))


def _unseen_work(run: ProbeResult) -> int:
    missed = sum(found.kind in ("condition", "outer_loop") for found in run.unseen)
    return missed + bool(run.epoch_ends and run.epoch_ends.is_cut_off)


def _total(works: Sequence[_Scaled]) -> float:
    return sum(times * work.ms for work, times in works)


def _mean(runs: Sequence[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for parts in runs for name in parts)
    return {name: statistics.fmean(parts.get(name, 0.0) for parts in runs) for name in names}
