"""Estimates how long a script's runs take, for keeping to a budget."""

import math
import statistics
import time
from dataclasses import dataclass

from profine_ls.comparison.speed import planning, timing
from profine_ls.comparison.speed.verdict import NOTICEABLE, round_up
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.probe.wire.jobs import SLOW_START_S
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.profile import ProfileRecord

# Each side runs as written and in float64, for eight steps that recording makes twice as slow.
_RUNS_IN_A_CHECK, _STEPS_IN_A_CHECK = 4, 16
_JOB_S = 0.3  # A job takes this long to mirror the project and collect the results.
# A trial compiles for the timing and for the check. It starts from the cache for more screening,
# for judging the earlier edits again, for a profile and for the confirmation.
_COMPILATIONS, _CACHED_STARTS = 2, 6
_TRACING_PART, _MAX_TRACING_S = 1 / 3, 10.0  # No cache saves this part of compiling.
# The default budget is for this many edits and one compilation of this length, within limits.
_BUDGETED_EDITS, _USUAL_COMPILE_S = 4, 30.0
_MIN_BUDGET_S, _MAX_BUDGET_S = 300, 3600
_HANDOVERS = 1.2  # Handovers multiply the time of the steps by this factor.

_Steps = tuple[int | None, int | None]


@dataclass(frozen=True)
class Pace:
    real_start_s: float = 0.0
    start_s: float = 0.0  # This is the start of a forked run, if runs can be forked.
    step_s: float = 0.0

    @classmethod
    def of_profile(cls, profile: ProfileRecord) -> "Pace":
        start_s = (profile.startup_ms or 0.0) / 1000
        return cls(start_s, start_s, profile.step_ms.mean / 1000)

    @classmethod
    def of_run(cls, run: ProbeResult) -> "Pace":
        step_ms = statistics.median([ms for ms in run.step_ms if ms] or [0.0])
        return cls(
            run.startup_ms / 1000, (run.startup_ms - run.preloaded_ms) / 1000, step_ms / 1000
        )

    @property
    def starts_slowly(self) -> bool:
        return self.start_s >= SLOW_START_S

    @property
    def check_s(self) -> float:
        return _RUNS_IN_A_CHECK * self._checked_run_s

    @property
    def default_budget_s(self) -> int:
        """Return the time that a search gets after its profile, unless the user says otherwise."""
        edits_s = _BUDGETED_EDITS * (self.check_s + self.timing_s((None, None)))
        wanted_s = edits_s + self.compile_trial_s(_USUAL_COMPILE_S)
        return min(max(60 * math.ceil(wanted_s / 60), _MIN_BUDGET_S), _MAX_BUDGET_S)

    def job_s(self, versions: int, requested_steps: _Steps = (None, None)) -> float:
        """Estimate the time to start this many versions, and to time them in turns."""
        steps = planning.schedule([1000 * self.step_s], *requested_steps, None).steps
        starts_s = self.start_s * math.ceil(versions / 2)
        return _JOB_S + starts_s + versions * _HANDOVERS * steps * self.step_s

    def timing_s(self, requested_steps: _Steps) -> float:
        """Estimate the time of the fewest pairs for a verdict. Slow starters resume the first."""
        saved_s = self.start_s if self.starts_slowly else 0.0
        return timing.MIN_PAIRS * self.job_s(2, requested_steps) - saved_s

    def next_pair_s(self, latest: ProbeResult, latest_s: float) -> float:
        """Estimate the time of another pair from that of the latest, whose baseline is given."""
        return latest_s + (self.start_s if latest.was_resumed else 0.0)

    def least_gain(self, seconds: float) -> float:
        """Return the smallest gain that timing for this long could prove."""
        pairs = max(timing.MIN_PAIRS, min(seconds / self.job_s(2), timing.MAX_PAIRS))
        return max(NOTICEABLE, timing.least_gain(int(pairs)))

    def least_trial_s(self, requested_steps: _Steps) -> float:
        """Estimate the time to judge one edit. After a slow start, a large gain needs one run."""
        if self.starts_slowly:
            return self._checked_run_s + self.job_s(2, requested_steps) - self.start_s
        return self.check_s + self.timing_s(requested_steps)

    @property
    def _checked_run_s(self) -> float:
        return _JOB_S + self.start_s + _STEPS_IN_A_CHECK * self.step_s

    def compile_trial_s(self, compile_s: float) -> float:
        """Estimate the time to try and keep a compiled version, whose runs cannot be forked."""
        cached_start_s = self.real_start_s + min(_TRACING_PART * compile_s, _MAX_TRACING_S)
        starts_s = _COMPILATIONS * (self.real_start_s + compile_s) + _CACHED_STARTS * cached_start_s
        return starts_s + self.check_s + self.timing_s((None, None))


def budget_needed(launcher: Launcher, pace: Pace, budget_s: float, deadline: float) -> int | None:
    """Return the budget that one edit needs to be judged, or None if this one is enough."""
    ends = time.monotonic() + pace.least_trial_s(launcher.requested_steps())
    return round_up(budget_s + ends - deadline) if ends > deadline else None
