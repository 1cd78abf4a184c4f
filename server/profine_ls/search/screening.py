"""Estimates quickly what a stack gains over others, well enough to choose but not to report."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from profine_ls.comparison.speed import timing
from profine_ls.comparison.speed.verdict import NOTICEABLE, margin
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.launcher import CANDIDATE, Launcher
from profine_ls.measure.pairs import Comparison, Pairs
from profine_ls.measure.room import runs_that_fit
from profine_ls.records.changes import Speedup
from profine_ls.records.reasons import Reason, because
from profine_ls.records.search import Trial
from profine_ls.runners.failures import ScriptFailed
from profine_ls.search.options import SearchOptions

MIN_GAIN = 1.02  # An edit must gain this much to earn its place in the diff.

_MAX_JOBS = 3
# These scale a benchmark's number of timed steps. After a slow start, more cost little.
_EFFORT, _EFFORT_AFTER_SLOW_START = 0.5, 2.0
_SMALL_GAIN = 1.06  # An edit that shows no gain is not timed further for a chance of this.
_NOISY_MARGIN = 0.08


class Screening:
    def __init__(
        self,
        launcher: Launcher,
        comparer: Comparer,
        options: SearchOptions,
        seconds_left: Callable[[], float],
    ) -> None:
        self.launchers = [launcher]
        self._comparer, self._options, self._seconds_left = comparer, options, seconds_left

    def run(self, comparisons: Sequence[Comparison], starts_slowly: bool) -> list[Trial]:
        """Time one candidate against each baseline. A baseline that fails gives no gain."""
        needs_real_starts = starts_slowly or self._options.goal == "memory"
        effort = _EFFORT_AFTER_SLOW_START if starts_slowly else _EFFORT
        groups = self._groups(comparisons)
        machines = min(self._options.parallel, len(groups))
        while len(self.launchers) < machines and self.launchers[0].another:
            self.launchers.append(self.launchers[0].another())

        def work(machine: int) -> None:
            for group in groups[machine::machines]:
                pairs = self._comparer.pairs(
                    group, effort, self.launchers[machine], not starts_slowly
                )
                self._measure(pairs, needs_real_starts)

        self._on_each(machines, work)
        return [self._trial(comparison, starts_slowly) for comparison in comparisons]

    def _groups(self, comparisons: Sequence[Comparison]) -> list[Sequence[Comparison]]:
        """Split the comparisons into jobs whose runs, with the candidate's, fit in memory."""
        size = max(1, runs_that_fit(self._comparer.short_runs(comparisons[0])) - 1)
        count = max(math.ceil(len(comparisons) / size), self._options.parallel)
        return [comparisons[first::count] for first in range(min(count, len(comparisons)))]

    def _on_each(self, machines: int, work: Callable[[int], None]) -> None:
        if machines == 1:
            return work(0)
        with ThreadPoolExecutor(machines) as threads:
            running = [threads.submit(work, machine) for machine in range(machines)]
            try:
                wait(running)
            except KeyboardInterrupt:
                self.launchers[0].context.cancel.set()
                raise
        for future in running:
            future.result()
        return None

    def _measure(self, pairs: Pairs, needs_real_starts: bool) -> None:
        for _ in range(_MAX_JOBS):
            started = time.monotonic()
            self._add(pairs, needs_real_starts)
            if self._options.goal == "memory":
                return
            estimates = [comparison.rough_speedup for comparison in pairs.live]
            both = zip(pairs.live, estimates, strict=True)
            pairs.live = [comparison for comparison, estimate in both if not _is_clear(estimate)]
            # A harmful edit goes at once, and the others are better judged without it.
            has_harmful = any(estimate.high < 1 - NOTICEABLE for estimate in estimates)
            if has_harmful or not pairs.live or time.monotonic() - started > self._seconds_left():
                return

    def _add(self, pairs: Pairs, needs_real_starts: bool) -> None:
        while pairs.live:
            activity = "Timing what each edit gains"
            try:
                return pairs.add(activity, self._seconds_left() / 2, needs_real_starts)
            except ScriptFailed as error:
                if error.run == CANDIDATE or error.timed_out:
                    raise
                failed = pairs.sides[error.run or ""]
                pairs.live = [each for each in pairs.live if each.baseline is not failed]
        return None

    def _trial(self, comparison: Comparison, starts_slowly: bool) -> Trial:
        if not comparison.candidate_runs:
            return Trial()
        if self._options.goal == "memory":
            return Trial(gain=1 / (self._comparer.memory_ratio(comparison) or 1.0))
        estimate = comparison.rough_speedup
        undecided = not _is_clear(estimate) and margin(estimate) > _NOISY_MARGIN
        return Trial(
            gain=estimate.estimate,
            speedup=comparison.speedup if len(comparison.pairs) >= timing.MIN_PAIRS else None,
            of_whole_run=comparison.counts_whole_run,
            failure=self._never_pays_off(comparison) if starts_slowly and not undecided else None,
            undecided=undecided,
            pairs=list(comparison.pairs) if undecided else [],
        )

    def _never_pays_off(self, comparison: Comparison) -> Reason | None:
        if comparison.baseline_runs[0].compiles or timing.ratio(comparison.pairs) < MIN_GAIN:
            return None
        payoff = self._comparer.payoff_of(comparison, is_faster=True)
        if payoff.hours_saved is None or payoff.hours_saved > 0:
            return None
        return because("never_pays_off", step=payoff.break_even_step, steps=payoff.total_steps)


def _is_clear(estimate: Speedup) -> bool:
    helps = estimate.low > 1 and estimate.estimate >= MIN_GAIN
    return helps or (estimate.high < _SMALL_GAIN and estimate.estimate < MIN_GAIN)
