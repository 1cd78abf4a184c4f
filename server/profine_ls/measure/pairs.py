"""Times a candidate beside its baselines. Each job gives every baseline one more pair of runs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from profine_ls.attribution.batch_order import epoch_factor
from profine_ls.comparison.speed import planning, timing
from profine_ls.comparison.speed.payoff import startup_ms
from profine_ls.comparison.speed.whole_run import Estimator, OutsidePair, whole_run_gain
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import BASELINE, CANDIDATE, SEED, Launcher
from profine_ls.measure.launching.results import Results, RunResult
from profine_ls.measure.resuming import Resuming
from profine_ls.measure.room import runs_that_fit
from profine_ls.probe.wire.jobs import ProfilePlan, TimingPlan, spread_steps_for
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.changes import Speedup, WholeRunGain
from profine_ls.runners.failures import ScriptFailed
from profine_ls.source.versions import Version

_STALL_FACTOR = 1.5
_SHORT_PAIRS = 5  # If these have not decided, the difference is small, and needs more steps.
# With so few timed steps, nearly all the work that recurs is made due and timed by itself.
_OUTSIDE_THE_STEPS = ProfilePlan(warmup=3, timed=4, detail="timing", beyond_steps=True)


class RealStart(NamedTuple):
    """Holds a run without the check's hooks or a compile cache, for start-up and memory."""

    result: ProbeResult
    startup_ms: float


@dataclass
class Learned:
    """Holds what the timed runs of one command have shown about the script."""

    real_starts: dict[str, RealStart] = field(default_factory=dict)  # The key is the version's.
    is_surveyed: bool = False  # A baseline has tried steps from across the epoch.
    epoch_factor: float | None = None  # If it could, they took this much longer than the first.

    @property
    def is_uneven(self) -> bool:
        return self.epoch_factor not in (None, 1.0)


@dataclass
class Comparison:
    """Holds what the runs have shown about one baseline and the candidate."""

    baseline: Version
    candidate: Version
    # The first pairs may come from an earlier search.
    pairs: list[timing.Pair] = field(default_factory=list)
    baseline_runs: list[ProbeResult] = field(default_factory=list)
    candidate_runs: list[ProbeResult] = field(default_factory=list)
    took_turns: bool = True
    drift: float | None = None  # The baseline's runs around the candidate's were this far apart.
    is_spread: bool = False  # The pairs' steps took their batches from across the epoch.
    counts_whole_run: bool = False  # The edit acts outside the steps, so that is timed too.
    outside: list[OutsidePair] = field(default_factory=list)
    total_steps: int | None = None  # The user gave this length.

    @property
    def step_speedup(self) -> Speedup:
        return self._of_steps(self.pairs)

    @property
    def whole_run(self) -> WholeRunGain | None:
        return self._whole_run(self._of_steps, partial(timing.speedup, took_turns=False))

    @property
    def speedup(self) -> Speedup:
        """Return the speedup to be judged: the whole run's if that was timed, or the step's."""
        return found.speedup if (found := self.whole_run) else self.step_speedup

    @property
    def rough_speedup(self) -> Speedup:
        of_steps = partial(timing.rough_speedup, took_turns=self.took_turns)
        found = self._whole_run(of_steps, partial(timing.rough_speedup, took_turns=False))
        return found.speedup if found else of_steps(self.pairs)

    def _of_steps(self, pairs: Sequence[timing.Pair]) -> Speedup:
        return timing.speedup(pairs, self.took_turns, self.drift)

    def _whole_run(self, of_steps: Estimator, of_outside: Estimator) -> WholeRunGain | None:
        if not self.outside:
            return None
        return whole_run_gain(self.pairs, self.outside, self.total_steps, of_steps, of_outside)


class Pairs:
    def __init__(
        self,
        launcher: Launcher,
        comparisons: Sequence[Comparison],
        short_runs: Sequence[Results],
        learned: Learned,
        resuming: Resuming | None,
        effort: float = 1.0,
        may_fork: bool = True,
    ) -> None:
        """Plan the timing of one candidate. `short_runs` give rough step times and memory."""
        self.live = list(comparisons)  # The caller removes those that need no more pairs.
        self._launcher, self._learned, self._effort = launcher, learned, effort
        results = [short_run.result for short_run in short_runs]
        self._can_fork = may_fork and all(result.preloaded_ms for result in results)
        self._workers = max((r.evidence.loader_workers for r in results if r.evidence), default=0)
        self._needs_one_block = False
        self._schedule = self._fit(results)
        has_room = runs_that_fit(short_runs) > len(comparisons)
        self._take_turns = launcher.can_take_turns and has_room
        self._jobs = 0
        is_first = not comparisons[0].baseline_runs
        # Only the first pair may be of kept runs, since each pair must be of other processes.
        self._resuming = resuming if len(comparisons) == 1 and is_first else None

    @property
    def sides(self) -> dict[str, Version]:
        """Return the versions by the names of their runs."""
        first, *others = (comparison.baseline for comparison in self.live)
        numbered = {f"{BASELINE} {number}": other for number, other in enumerate(others, 2)}
        return {BASELINE: first, **numbered, CANDIDATE: self.live[0].candidate}

    def add(
        self, activity: str, seconds: float = math.inf, needs_real_starts: bool = False
    ) -> None:
        """Add a pair to each comparison. Runs that take turns are timed for at most `seconds`."""
        self._add_steps(activity, seconds, needs_real_starts)
        self._add_outside(activity)

    def _add_outside(self, activity: str) -> None:
        """Time the start-up and the rare work, in real starts of one run at a time."""
        *names, _ = sides = self.sides
        wanted = {
            n: each for n, each in zip(names, self.live, strict=True) if each.counts_whole_run
        }
        order = [*wanted, CANDIDATE] if wanted else []
        runs: dict[str, ProbeResult] = {}
        for name in order if self._jobs % 2 else reversed(order):
            if any(each.candidate_runs[-1].compiles for each in wanted.values()):
                self._launcher.compile_caches.give_an_empty_one(sides[name])
            outcome = self._launcher.run(activity, {name: sides[name]}, _OUTSIDE_THE_STEPS, SEED)
            runs[name] = outcome[name].result
        for name, comparison in wanted.items():
            comparison.total_steps = self._launcher.settings.total_steps
            if runs[name].finished and runs[CANDIDATE].finished:
                comparison.outside.append(OutsidePair(runs[name], runs[CANDIDATE]))
            # If the runs cannot show the whole, further ones would be wasted.
            comparison.counts_whole_run = comparison.whole_run is not None

    def _add_steps(self, activity: str, seconds: float, needs_real_starts: bool) -> None:
        is_fresh = needs_real_starts and any(
            side.key not in self._learned.real_starts for side in self.sides.values()
        )
        if self._add_timed_alone(needs_later_baseline=needs_real_starts):
            return
        if self._jobs == _SHORT_PAIRS and self._launcher.settings.steps is None:
            self._schedule = self._schedule.lengthened(self._step_ms)
        run = self._run if self._jobs else self._run_first
        *baselines, candidate = run(activity, seconds, is_fresh)
        self._jobs, self._resuming = self._jobs + 1, None
        for comparison, baseline in zip(self.live, baselines, strict=True):
            pair = self._pair(comparison, baseline, candidate, self._schedule.warmup)
            if not pair.baseline_ms:
                message = "The script ends after a different number of steps each time."
                raise ProfineError(message, self._launcher.script)
            comparison.pairs.append(pair)
            comparison.baseline_runs.append(baseline)
            comparison.candidate_runs.append(candidate)
            comparison.took_turns = self._take_turns and self._schedule.has_blocks

    def _pair(
        self, comparison: Comparison, baseline: ProbeResult, candidate: ProbeResult, warmup: int
    ) -> timing.Pair:
        """Pair the first steps or, if those are unlike the epoch's others, the spread ones."""
        first, learned = timing.pair_up(baseline.step_ms, candidate.step_ms, warmup), self._learned
        if not learned.is_surveyed:
            spread_ms = [ms for ms in baseline.spread_ms if ms]
            learned.is_surveyed = True
            learned.epoch_factor = epoch_factor(first.baseline_ms, spread_ms)
        spread = timing.pair_up(baseline.spread_ms, candidate.spread_ms, 0)
        if not comparison.pairs:
            comparison.is_spread = learned.is_uneven and len(spread.baseline_ms) > 1
        return spread if comparison.is_spread and spread.baseline_ms else first

    def _add_timed_alone(self, needs_later_baseline: bool) -> bool:
        """Add the pair whose runs were each timed after their check, if there is one."""
        comparison = self.live[0]
        sides = comparison.baseline, comparison.candidate
        if not (timed := self._resuming and self._resuming.alone(*sides, needs_later_baseline)):
            return False
        baselines, candidate = timed
        warmup = min(self._schedule.warmup, len(candidate.step_ms) - 1)
        pair, *later = (self._pair(comparison, run, candidate, warmup) for run in baselines)
        if later:
            pair, comparison.drift = timing.around(pair, later[0])
        comparison.pairs.append(pair)
        comparison.baseline_runs.append(baselines[0])
        comparison.candidate_runs.append(candidate)
        comparison.took_turns, self._resuming = False, None
        return True

    def _run_first(self, activity: str, seconds: float, is_fresh: bool) -> list[ProbeResult]:
        try:
            runs = self._run(activity, seconds, is_fresh)
        except ScriptFailed as error:
            if not self._take_turns or error.timed_out:
                raise
            self._take_turns = False  # They may have fought over memory or a port.
            runs = self._run(activity, seconds, is_fresh)
        self._needs_one_block = self._take_turns and any(map(self._may_hide_stalls, runs))
        better = self._fit(runs)
        if better.to_the_end or better.timed >= 3 * self._schedule.timed or self._needs_one_block:
            is_new, self._schedule = better != self._schedule, better
            return (
                self._run(activity, seconds, is_fresh and runs[0].was_resumed) if is_new else runs
            )
        return runs

    def _run(self, activity: str, seconds: float, is_fresh: bool) -> list[ProbeResult]:
        sides, caches = self.sides, self._launcher.compile_caches
        if self._resuming and self._take_turns and not self._schedule.to_the_end:
            versions, plan = (sides[BASELINE], sides[CANDIDATE]), self._plan(seconds)
            if resumed := self._resuming.in_turns(activity, *versions, plan):
                return resumed
        real_starts = self._learned.real_starts
        cold = {n: v for n, v in sides.items() if is_fresh and v.key not in real_starts}
        for version in cold.values():
            caches.give_an_empty_one(version)
        plan = self._plan(seconds)
        order = list(reversed(sides)) if self._jobs % 2 else list(sides)
        outcomes: dict[str, RunResult] = {}
        for names in [order] if self._take_turns else [[name] for name in order]:
            outcomes |= self._launcher.run(activity, {n: sides[n] for n in names}, plan, SEED)
        for name, version in cold.items():
            result = outcomes[name].result
            start = RealStart(result, startup_ms(result, self._schedule.warmup))
            real_starts[version.key] = start
            if result.compiles:
                caches.share(version)
        runs = [outcomes[name].result for name in sides]
        self._can_fork &= not any(run.compiles for run in runs)
        return runs

    def _plan(self, seconds: float) -> TimingPlan:
        schedule, learned = self._schedule, self._learned
        is_chosen = self._launcher.settings.steps is not None
        may_stop_early = math.isfinite(seconds) and not (is_chosen or schedule.to_the_end)
        if learned.is_uneven or not learned.is_surveyed:
            steps = schedule.timed if learned.is_uneven else spread_steps_for(self._step_ms)
            schedule = schedule.with_spread(steps + planning.BATCHES_AHEAD * self._workers)
        return replace(
            schedule.plan(self._take_turns),
            may_fork=self._can_fork,
            turns_s=seconds if may_stop_early else None,
        )

    def _fit(self, runs: Sequence[ProbeResult]) -> planning.Schedule:
        length = min((len(run.step_ms) for run in runs if not run.finished), default=None)
        if length is not None and length < 2:
            message = "The script ends after one training step, which is too few to time."
            raise ProfineError(message, self._launcher.script)
        step_ms = [statistics.median(filter(None, run.step_ms)) for run in runs]
        self._step_ms = max(step_ms)
        warmup, timed = self._launcher.requested_steps()
        overlaps = any(run.environment.device == "cuda" for run in runs)
        schedule = planning.schedule(
            step_ms, warmup, timed, length, self._workers, self._effort, overlaps
        )
        return schedule.in_one_block() if self._needs_one_block else schedule

    def _may_hide_stalls(self, run: ProbeResult) -> bool:
        """Return whether the host has stalls that running ahead hides, except in short blocks."""
        timed = [ms for ms in run.step_ms[self._schedule.warmup :] if ms]
        return run.runs_ahead and max(timed) > _STALL_FACTOR * statistics.median(timed)
