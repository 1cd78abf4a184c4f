"""Times versions in the processes that gave their evidence, so that a slow start is paid once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from profine_ls.comparison.runs import evidence_in
from profine_ls.comparison.speed import planning
from profine_ls.measure.launching.keeping import KeptRun
from profine_ls.measure.launching.launcher import BASELINE, CANDIDATE, SEED, Launcher
from profine_ls.measure.launching.results import RunResult
from profine_ls.measure.pace import Pace
from profine_ls.measure.room import runs_that_fit
from profine_ls.probe.wire.jobs import Plan, TimingPlan, spread_steps_for
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.source.versions import Version

# A run that is timed alone warms up for long enough to suit a later one with this many workers.
_LIKELY_WORKERS = 8


class _TimedAlone(NamedTuple):
    version: str
    plan: Plan
    result: ProbeResult


class Resuming:
    """Its results hold the times of the newly taken steps, and the losses of all."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self._kept = launcher, launcher.kept
        self._adopted: list[RunResult] = []
        self._alone: list[_TimedAlone] = []

    @property
    def has_resumable_runs(self) -> bool:
        return bool(self._kept.to_be_timed or self._alone)

    def forget_all_but(self, version: Version) -> None:
        self._alone.clear()
        for key in [key for key in self._kept.runs if not key.startswith(version.key)]:
            self._kept.release(key)

    def adopt(self, started: Sequence[tuple[Version, Plan, RunResult]]) -> None:
        """Keep the runs of one job that can go on. Without room for two, each is timed at once."""
        waiting = [each for each in started if each[2].ended.is_kept]
        for version, plan, run in waiting:
            address = run.job.address_of(run.ended.run)
            self._kept.release(version.key)
            self._kept.runs[version.key] = KeptRun(
                run.job.id, address, plan, run.result, len(run.result.step_ms)
            )
            self._adopted.append(run)
            self._kept.capacity = runs_that_fit(self._adopted)
        if self._alone or self._kept.capacity < 2 or not self._launcher.can_take_turns:
            for version, *_ in waiting:
                self._time_alone(version)

    def in_turns(
        self, activity: str, baseline: Version, candidate: Version, plan: TimingPlan
    ) -> list[ProbeResult] | None:
        """Time both sides on the same steps, or return None if fresh runs must do that."""
        first, second = (self._kept.runs.get(side.key) for side in (baseline, candidate))
        if first is None or second is None or first is second or first.plan != second.plan:
            return None
        behind, ahead = sorted((first, second), key=lambda run: run.steps)
        catching_up_s = (ahead.steps - behind.steps) * Pace.of_run(behind.first_steps).step_s
        if catching_up_s > Pace.of_run(ahead.first_steps).real_start_s:
            return None
        sides = {BASELINE: baseline, CANDIDATE: candidate}
        return self._resume(activity, sides, plan, ahead.steps, keeps=True)

    def alone(
        self, baseline: Version, candidate: Version, needs_later_baseline: bool
    ) -> tuple[list[ProbeResult], ProbeResult] | None:
        """Return the baseline's timings before and after the candidate's, and the candidate's.

        The later one costs a start, and shows whether the machine's speed changed in between.
        """
        keys = [timed.version for timed in self._alone]
        if candidate.key not in keys or baseline.key not in keys[: keys.index(candidate.key)]:
            return None
        position = keys.index(candidate.key)
        timed = self._alone[position]
        if needs_later_baseline and baseline.key not in keys[position:]:
            activity = "Timing both versions: the original again"
            run = self._launcher.run(activity, {BASELINE: baseline}, timed.plan, SEED, keeps=True)
            self.adopt([(baseline, timed.plan, run[BASELINE])])
        earlier, later = (
            [
                each.result
                for each in part
                if (each.version, each.plan) == (baseline.key, timed.plan)
            ]
            for part in (self._alone[:position], self._alone[position:])
        )
        if not earlier or (needs_later_baseline and not later):
            return None
        return [earlier[-1], *later[:1]], timed.result

    def _time_alone(self, version: Version) -> None:
        run = self._kept.runs[version.key]
        step_ms = 1000 * Pace.of_run(run.first_steps).step_s
        if self._alone:
            steps = len(self._alone[0].result.step_ms)
        else:
            wishes = self._launcher.requested_steps()
            steps = planning.schedule([step_ms], *wishes, None, _LIKELY_WORKERS).steps
        workers = evidence_in(run.first_steps).loader_workers
        spread = spread_steps_for(step_ms) + planning.BATCHES_AHEAD * workers
        plan = TimingPlan(steps, pause_after=[], settles=False, spread_steps=spread)
        if results := self._resume("Timing alone", {"only": version}, plan, run.steps, keeps=False):
            self._alone.append(_TimedAlone(version.key, run.plan, results[0]))

    def _resume(
        self, activity: str, sides: dict[str, Version], plan: TimingPlan, after: int, keeps: bool
    ) -> list[ProbeResult] | None:
        # Each run waits for its first turn, so none has to pause after its first step.
        pauses = [after + step for step in plan.pause_after[1:] or plan.pause_after]
        later = replace(plan, steps=after + plan.steps, pause_after=pauses)
        if (results := self._launcher.resume(activity, sides, later, keeps)) is None:
            return None
        return [replace(result, step_ms=result.step_ms[after:]) for result in results]
