"""Starts the runs that checks ask for, each only once."""

from dataclasses import replace

from profine_ls.comparison.runs import CannotRun, Role, evidence_in
from profine_ls.measure.launcher import Launcher, RunResult
from profine_ls.measure.pairs import BASELINE, CANDIDATE, SEED
from profine_ls.probe.wire.jobs import EvidencePlan, TimingPlan
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because
from profine_ls.runners.failures import ScriptFailed
from profine_ls.source.versions import Version

# A CUDA graph is captured by the fifth step, and what it freezes shows in the replays after that.
AS_WRITTEN = EvidencePlan(steps=8)

# A run in wider arithmetic is given up once it takes this much longer than the baseline's as
# written. That is sooner than the search would take it to hang.
_SLOWDOWN, _ALLOWANCE_S = 8, 40.0

_Key = tuple[str, str, int]


class CheckRuns:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._outcomes: dict[_Key, RunResult] = {}
        self._failures: dict[_Key, Reason] = {}

    def on(self, launcher: Launcher) -> "CheckRuns":
        other = CheckRuns(launcher)
        other._outcomes, other._failures = self._outcomes, self._failures
        return other

    def known(self, version: Version) -> RunResult | None:
        """Its run as written, if that has been made."""
        return self._outcomes.get(_key(version, AS_WRITTEN, 1))

    def outcome(
        self, name: str, version: Version, plan: EvidencePlan | TimingPlan, attempt: int = 1
    ) -> RunResult:
        key = _key(version, plan, attempt)
        if key not in self._outcomes:
            activity = f"Checking the {name}{_conditions(plan, attempt)}"
            self._outcomes[key] = self._launcher.run(activity, {name: version}, plan, SEED)[name]
        return self._outcomes[key]

    def of_role(
        self, baseline: Version, candidate: Version, role: Role, plan: EvidencePlan
    ) -> ProbeResult:
        """A failure of the script as written is raised as it is, and any other as CannotRun."""
        is_repeat = role == "repeat" or (role == "candidate" and candidate.key == baseline.key)
        is_edited = role == "candidate" and not is_repeat
        name, version = (CANDIDATE, candidate) if is_edited else (BASELINE, baseline)
        attempt = 2 if is_repeat else 1
        if not evidence_in(self.outcome(name, version, AS_WRITTEN).result).loader_workers:
            plan = replace(plan, without_workers=False)  # which is the same run
        if plan == AS_WRITTEN:
            return self.outcome(name, version, plan, attempt).result

        key = _key(version, plan, attempt)
        if key not in self._failures:
            limit = self._time_limit(baseline, plan)
            try:
                with self._launcher.limited_to(limit) as seconds:
                    return self.outcome(name, version, plan, attempt).result
            except ScriptFailed as error:
                if error.timed_out and seconds < limit:  # the caller's time is up
                    raise
                crash = because("message", text=error)
                self._failures[key] = because("too_slow") if error.timed_out else crash
        raise CannotRun(self._failures[key])

    def _time_limit(self, baseline: Version, plan: EvidencePlan) -> float:
        if plan.arithmetic == "as_written":
            return float("inf")
        usual = self.outcome(BASELINE, baseline, AS_WRITTEN).result
        usual_s = (usual.startup_ms + sum(filter(None, usual.step_ms))) / 1000
        return _SLOWDOWN * usual_s + _ALLOWANCE_S


def _key(version: Version, plan: EvidencePlan | TimingPlan, attempt: int) -> _Key:
    return version.key, repr(plan), attempt


def _conditions(plan: EvidencePlan | TimingPlan, attempt: int) -> str:
    text = " against itself" if attempt > 1 else ""
    if plan.perturbation:
        text += " with perturbed weights"
    if isinstance(plan, EvidencePlan) and plan.arithmetic != "as_written":
        text += f" in {plan.arithmetic}"
    if isinstance(plan, EvidencePlan) and plan.rate_scale != 1:
        text += " at a lowered learning rate"
    return text
