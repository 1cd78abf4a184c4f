"""Starts the runs that checks ask for, each only once."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import get_args

from profine_ls.comparison.runs import CannotRun, Role, Runs, evidence_in
from profine_ls.measure.launching.keeping import memory_growth
from profine_ls.measure.launching.launcher import BASELINE, CANDIDATE, SEED, Launcher
from profine_ls.measure.launching.results import Results, RunResult
from profine_ls.measure.resuming import Resuming
from profine_ls.measure.reuse import KeptEvidence, agree
from profine_ls.measure.room import runs_that_can_work_at_once
from profine_ls.probe.wire.jobs import SHORT_EPOCH_STEPS, Cut, EvidencePlan, TimingPlan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import because
from profine_ls.runners.failures import ScriptFailed
from profine_ls.source.versions import Version

# A CUDA graph is captured by the fifth step, and what it freezes shows in the replays after that.
_SHORT_EPOCHS = EvidencePlan(steps=8, epoch_steps=SHORT_EPOCH_STEPS, fits_epochs=True)

# A run in wider arithmetic is given up once it takes this much longer than the baseline's as
# written. That is sooner than the search would take it to hang.
_SLOWDOWN, _ALLOWANCE_S = 8, 40.0

_Key = tuple[str, str, int]

_CHECKING = "Checking that it trains the same"
_SIDES = {BASELINE: "original", CANDIDATE: "edit"}


class CheckRuns:
    def __init__(
        self, launcher: Launcher, resuming: Resuming | None, kept: KeptEvidence | None
    ) -> None:
        """Prepare the runs. With `resuming`, those as written stay alive to be timed."""
        self._launcher, self._resuming, self._kept = launcher, resuming, kept
        self._outcomes: dict[_Key, Results | ScriptFailed] = {}
        self._as_written: dict[str, Results] = {}
        self._first_plans: dict[str, EvidencePlan] = {}  # Each version's first run had this plan.
        self._may_be_stale = False

    def carry_over(self, baseline: Version) -> None:
        """Keep only the baseline's runs for a later command, and not those that repeat it."""
        self._outcomes = {
            key: outcome
            for key, outcome in self._outcomes.items()
            if (key[0], key[2]) == (baseline.key, 1) and isinstance(outcome, Results)
        }
        self._as_written.clear()
        self._may_be_stale = bool(self._outcomes)

    def drop_if_stale(self, baseline: Version) -> bool:
        """Drop the runs of an earlier command if a new one differs, as after a change of data."""
        if not self._may_be_stale:
            return False
        self._may_be_stale, plan = False, self._plan_for(baseline)
        old, new = (self.outcome(BASELINE, baseline, plan, attempt) for attempt in (1, 2))
        if agree(old.result, new.result):
            return False
        self._outcomes = {k: run for k, run in self._outcomes.items() if k[0] != baseline.key}
        self._launcher.kept.release(baseline.key)
        return True

    def keep_the_baselines(self) -> None:
        if self._kept is None:
            return
        runs = {
            plan: outcome
            for (version, plan, attempt), outcome in self._outcomes.items()
            if (version, attempt) == (self._kept.version.key, 1)
            if isinstance(outcome, Results) and outcome.result.evidence
        }
        self._kept.save(runs)

    def run_ahead(self, baseline: Version, candidates: Sequence[Version]) -> None:
        """Run as many of the candidates as written as the machine can work on at once."""
        self._run_together(baseline, candidates, self._plan_for(baseline))

    def start_together(self, baseline: Version, candidate: Version) -> None:
        """Make the first run of both sides at once, so that their start-ups overlap."""
        self._attempt_all([baseline, candidate], _SHORT_EPOCHS)

    def of(self, baseline: Version, candidate: Version) -> list[Runs]:
        """Return, for each rank, the runs that a check of the candidate can ask for.

        A failure of either script as written is raised as it is, and any other as CannotRun.
        """
        plan = self._plan_for(baseline)
        if candidate.key != baseline.key:
            try:
                self._as_written[candidate.key] = self.outcome(CANDIDATE, candidate, plan)
            except ScriptFailed as error:
                if error.timed_out or plan.epoch_steps is None:
                    raise
                whole_epochs = replace(plan, epoch_steps=None)
                self._as_written[candidate.key] = self.outcome(CANDIDATE, candidate, whole_epochs)
        ranks = min(len(self._as_written[side.key].ranks) for side in (baseline, candidate))
        return [Runs(partial(self._of_role, baseline, candidate, n), plan) for n in range(ranks)]

    @property
    def latest(self) -> Results | None:
        """Return the run as written of the version that was checked last."""
        return next(reversed(self._as_written.values()), None)

    def known(self, version: Version) -> Results | None:
        """Return the version's run as written, if that has been made."""
        return self._as_written.get(version.key)

    def as_written(self, version: Version) -> Results:
        if version.key not in self._as_written:
            self._plan_for(version)
        return self._as_written[version.key]

    def outcome(
        self, name: str, version: Version, plan: EvidencePlan | TimingPlan, attempt: int = 1
    ) -> Results:
        key = version.key, repr(plan), attempt
        if key not in self._outcomes:
            activity = f"{_CHECKING}: the {_SIDES.get(name, name)}{' again' * (attempt > 1)}"
            keeps = attempt == 1 and self._keeps(plan)
            try:
                run = self._launcher.run(activity, {name: version}, plan, SEED, keeps)[name]
                self._note([(version, run)], plan, attempt)
                return run
            except ScriptFailed as error:
                if error.timed_out:  # A timeout is not remembered, since it may get more time.
                    raise
                self._outcomes[key] = error
        if isinstance(outcome := self._outcomes[key], ScriptFailed):
            raise outcome
        return outcome

    def _keeps(self, plan: EvidencePlan | TimingPlan) -> bool:
        return bool(self._resuming) and isinstance(plan, EvidencePlan) and plan.is_as_written

    def _note(
        self, runs: list[tuple[Version, RunResult]], asked: EvidencePlan | TimingPlan, attempt: int
    ) -> None:
        started = []
        for version, run in runs:
            plan = _as_carried_out(asked, run) if isinstance(asked, EvidencePlan) else asked
            self._outcomes[version.key, repr(plan), attempt] = run
            self._reuse_kept(version, plan, run)
            if isinstance(plan, EvidencePlan) and plan.is_as_written:
                self._first_plans.setdefault(version.key, plan)
                started.append((version, plan, run))
        if self._resuming:
            self._resuming.adopt(started)

    def _reuse_kept(self, version: Version, plan: object, fresh: Results) -> None:
        """Adopt an earlier search's runs. Its run of the same plan serves as the repeat."""
        if self._kept and version.key == self._kept.version.key:
            for other, run in self._kept.confirmed_by(repr(plan), fresh).items():
                self._outcomes.setdefault(
                    (version.key, other, 2 if other == repr(plan) else 1), run
                )

    def _plan_for(self, baseline: Version) -> EvidencePlan:
        """Choose the plan, and cut the batches if the baseline runs out of memory.

        The first step runs eagerly, so a script that fits only when compiled needs that cut.
        """
        try:
            first = self._first_plans.get(baseline.key, _SHORT_EPOCHS)
            return self._with_shortest_epochs(baseline, first)
        except ScriptFailed as error:
            for cut in get_args(Cut) if error.ran_out_of_memory else ():
                with suppress(ScriptFailed):
                    return self._with_shortest_epochs(
                        baseline, replace(_SHORT_EPOCHS, cut=cut, fits_epochs=False)
                    )
            raise

    def _with_shortest_epochs(self, baseline: Version, first: EvidencePlan) -> EvidencePlan:
        """Return the plan with the shortest epochs that still give all of the check's steps."""
        plan, whole_epochs = first, replace(first, epoch_steps=None, fits_epochs=False)
        while plan != whole_epochs:
            try:
                run = self.outcome(BASELINE, baseline, plan)
            except ScriptFailed as error:  # The script may rely on the length of its epochs.
                if error.timed_out or error.ran_out_of_memory:
                    raise
                plan = whole_epochs
                break
            if plan.fits_epochs:
                plan = first = _as_carried_out(plan, run)
            seen = evidence_in(run.result)
            epochs = {epoch.step for epoch in seen.epochs if epoch.trains}
            if len(seen.steps) == plan.steps or not any(epoch.was_cut for epoch in seen.epochs):
                break
            longer = replace(plan, epoch_steps=math.ceil(plan.steps / max(len(epochs), 1)))
            plan = longer if plan == first and longer != plan else whole_epochs
        self._as_written[baseline.key] = self.outcome(BASELINE, baseline, plan)
        return plan

    def _of_role(
        self, baseline: Version, candidate: Version, rank: int, role: Role, plan: EvidencePlan
    ) -> ProbeResult:
        is_repeat = role == "repeat" or (role == "candidate" and candidate.key == baseline.key)
        is_edited = role == "candidate" and not is_repeat
        name, version = (CANDIDATE, candidate) if is_edited else (BASELINE, baseline)
        has_workers = evidence_in(self.as_written(version).result).loader_workers
        if plan.loading == "without_workers" and not has_workers:
            plan = replace(plan, loading="as_written")  # Without workers, this is the same run.
        attempt, limit = 2 if is_repeat else 1, self._time_limit(baseline, plan)
        try:
            with self._launcher.limited_to(limit) as seconds:
                is_for_both = not (plan.perturbation or plan.seconds or plan.is_disturbed)
                if role == "baseline" and is_for_both:
                    self._run_together(baseline, [baseline, candidate], plan)
                return self.outcome(name, version, plan, attempt).ranks[rank]
        except ScriptFailed as error:
            if not error.timed_out:
                raise CannotRun(because("message", text=error), error.ran_out_of_memory) from error
            if seconds < limit:  # The caller's time is up.
                raise
            self._outcomes[version.key, repr(plan), attempt] = ScriptFailed("it is too slow")
            raise CannotRun(because("too_slow"), is_too_large=True) from error

    def _run_together(
        self, baseline: Version, versions: Sequence[Version], plan: EvidencePlan
    ) -> None:
        """Run as many of the versions at once as the machine can work on."""
        room = runs_that_can_work_at_once(self.as_written(baseline), memory_growth(plan))
        missing = {v.key: v for v in versions if (v.key, repr(plan), 1) not in self._outcomes}
        if len(chosen := list(islice(missing.values(), room))) > 1:
            self._attempt_all(chosen, plan)

    def _attempt_all(self, versions: Sequence[Version], plan: EvidencePlan) -> None:
        """Run versions at once. Failures are forgotten, since sharing may have caused them."""
        launcher, chosen = self._launcher, {version.key: version for version in versions}
        activity = f"{_CHECKING}: {len(chosen)} versions at once"
        executions = launcher.attempts(activity, chosen, plan, SEED, self._keeps(plan))
        sound = {each.ended.run: each for each in executions if not launcher.failure_of(each)}
        runs = [(chosen[key], launcher.collect(sound[key])) for key in chosen if key in sound]
        self._note(runs, plan, attempt=1)

    def _time_limit(self, baseline: Version, plan: EvidencePlan) -> float:
        if plan.arithmetic == "as_written":
            return float("inf")
        usual = self.as_written(baseline).result
        usual_s = (usual.startup_ms + sum(filter(None, usual.step_ms))) / 1000
        return _SLOWDOWN * usual_s + _ALLOWANCE_S


def _as_carried_out(plan: EvidencePlan, run: Results) -> EvidencePlan:
    if not plan.fits_epochs:
        return plan
    return replace(plan, fits_epochs=False, epoch_steps=evidence_in(run.result).epoch_steps)
