"""Timed runs of two versions, a fresh pair of processes at a time."""

import secrets
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from profine_ls.comparison.speed import planning, timing
from profine_ls.comparison.speed.payoff import startup_ms
from profine_ls.errors import ProfineError
from profine_ls.measure.launcher import Launcher, RunResult
from profine_ls.measure.profile_record import step_time
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.changes import Side
from profine_ls.runners.failures import ScriptFailed
from profine_ls.source.versions import Version

BASELINE, CANDIDATE = "baseline", "candidate"
SEED = 0

# Two runs stay alive together only if they leave some of the machine's memory free.
_MAX_SHARED_MEMORY = 0.8


@dataclass
class Timings:
    """The runs of one side, and the times of their timed steps."""

    version: Version
    runs: list[ProbeResult] = field(default_factory=list)
    steps: list[list[float]] = field(default_factory=list)

    def summary(self, count_reserved: bool = False) -> Side:
        first = self.runs[0]  # the others may have been forked
        return Side(
            name=self.version.name,
            step_ms=step_time([ms for run in self.steps for ms in run]),
            losses=first.losses,
            peak_memory_bytes=first.reserved_memory_bytes
            if count_reserved
            else first.peak_memory_bytes,
        )


class Pairs:
    def __init__(
        self,
        launcher: Launcher,
        baseline: Version,
        candidate: Version,
        short_runs: Sequence[RunResult],
        cold: bool = False,
    ) -> None:
        """`short_runs` are short runs of the two sides, which give rough step times and memory.

        A `cold` first pair has real starts and an empty compile cache, so that its start-up and
        its memory can be reported.
        """
        self._can_fork = all(short_run.ended.was_forked for short_run in short_runs)
        self._launcher = launcher
        self._compile_cache = secrets.token_hex(4) if cold else None
        self.extra_startup_ms: float | None = None
        self.baseline, self.candidate = Timings(baseline), Timings(candidate)
        self._schedule = self._fit([short_run.result for short_run in short_runs])
        memory = sum(short_run.result.memory_share or 1.0 for short_run in short_runs)
        is_distributed = any(len(short_run.ranks) > 1 for short_run in short_runs)
        can_share = memory <= _MAX_SHARED_MEMORY and not is_distributed
        self.take_turns = launcher.can_take_turns and can_share

    @property
    def totals(self) -> list[timing.Pair]:
        both = zip(self.baseline.steps, self.candidate.steps, strict=True)
        return [timing.Pair(sum(before), sum(after)) for before, after in both]

    @property
    def replays_graphs(self) -> bool:
        """A CUDA graph's memory shows only as reserved."""
        return any(side.runs[0].replays_graphs for side in (self.baseline, self.candidate))

    @property
    def memory_ratio(self) -> float | None:
        sides = (self.baseline, self.candidate)
        before, after = (side.summary(self.replays_graphs).peak_memory_bytes for side in sides)
        return after / before if before and after else None

    @property
    def warm_pair_s(self) -> float:
        """About how long a pair takes once nothing needs compiling."""
        runs = (self.baseline.runs[-1], self.candidate.runs[-1])
        steps_ms = (sum(side.steps[-1]) for side in (self.baseline, self.candidate))
        return 2 * (min(run.startup_ms for run in runs) + sum(steps_ms)) / 1000

    def add(self) -> None:
        runs = self._run() if self.baseline.runs else self._run_first()
        steps = timing.pair_up(runs[0].step_ms, runs[1].step_ms, self._schedule.warmup)
        if not steps[0]:
            message = "The script ends after a different number of steps each time."
            raise ProfineError(message, self._launcher.script)
        for side, run, times in zip((self.baseline, self.candidate), runs, steps, strict=True):
            side.runs.append(run)
            side.steps.append(times)

    def _run_first(self) -> list[ProbeResult]:
        try:
            runs = self._run()
        except ScriptFailed as error:
            if not self.take_turns or error.timed_out:
                raise
            self.take_turns = False  # the two may have fought over memory or a port
            runs = self._run()
        better = self._fit(runs)
        if better.to_the_end or better.timed >= 3 * self._schedule.timed:
            is_new, self._schedule = better != self._schedule, better
            return self._run() if is_new else runs
        return runs

    def _run(self) -> list[ProbeResult]:
        number = len(self.baseline.runs) + 1
        sides = {BASELINE: self.baseline.version, CANDIDATE: self.candidate.version}
        order = list(sides) if number % 2 else list(reversed(sides))
        is_cold = self._compile_cache is not None and number == 1
        may_fork = self._can_fork and not is_cold
        plan = replace(self._schedule.plan(self.take_turns), may_fork=may_fork)
        outcomes: dict[str, RunResult] = {}
        for names in [order] if self.take_turns else [[name] for name in order]:
            versions = {name: sides[name] for name in names}
            outcomes |= self._launcher.run(
                f"Benchmarking, pair {number}", versions, plan, SEED, self._compile_cache
            )
        runs = [outcomes[name].result for name in sides]
        if self.extra_startup_ms is None:  # only the first runs meet an empty compile cache
            before, after = (startup_ms(run, self._schedule.warmup) for run in runs)
            self.extra_startup_ms = after - before
        return runs

    def _fit(self, runs: Sequence[ProbeResult]) -> planning.Schedule:
        length = min((len(run.step_ms) for run in runs if not run.finished), default=None)
        if length is not None and length < 2:
            message = "The script ends after one training step, which is too few to time."
            raise ProfineError(message, self._launcher.script)
        baseline, candidate = (statistics.median(filter(None, run.step_ms)) for run in runs)
        return planning.schedule((baseline, candidate), *self._launcher.requested_steps(), length)
