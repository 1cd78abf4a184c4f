"""Estimates how long a script's runs take, for keeping to a budget."""

import statistics
import time
from dataclasses import dataclass

from profine_ls.comparison.speed import planning, timing
from profine_ls.comparison.speed.verdict import round_up
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.profile import ProfileRecord

# Each side runs as written and in float64, for eight steps that recording makes twice as slow.
_RUNS_IN_A_CHECK, _STEPS_IN_A_CHECK = 4, 16
_JOB_S = 0.3  # A job takes this long to mirror the project and collect the results.
# A trial compiles for the timing and for the check. It starts from the cache for more screening,
# for judging the earlier edits again, for a profile and for the confirmation.
_COMPILATIONS, _CACHED_STARTS = 2, 6
_TRACING_PART, _MAX_TRACING_S = 1 / 3, 10.0  # No cache saves this part of compiling.
_HANDOVERS = 1.2  # Handovers multiply the time of the steps by this factor.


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
    def check_s(self) -> float:
        return _RUNS_IN_A_CHECK * (_JOB_S + self.start_s + _STEPS_IN_A_CHECK * self.step_s)

    def timing_s(self, requested_steps: tuple[int | None, int | None]) -> float:
        """Estimate the time of the fewest pairs for a verdict. The first has real starts."""
        steps = planning.schedule([1000 * self.step_s], *requested_steps, None).steps
        pair_s = _JOB_S + self.start_s + 2 * _HANDOVERS * steps * self.step_s
        return self.real_start_s - self.start_s + timing.MIN_PAIRS * pair_s

    def compile_trial_s(self, compile_s: float) -> float:
        """Estimate the time to try and keep a compiled version, whose runs cannot be forked."""
        cached_start_s = self.real_start_s + min(_TRACING_PART * compile_s, _MAX_TRACING_S)
        starts_s = _COMPILATIONS * (self.real_start_s + compile_s) + _CACHED_STARTS * cached_start_s
        return starts_s + self.check_s + self.timing_s((None, None))


def budget_needed(launcher: Launcher, pace: Pace, budget_s: float, deadline: float) -> int | None:
    """Return the budget that one edit needs to be judged, or None if this one is enough."""
    ends = time.monotonic() + pace.check_s + pace.timing_s(launcher.requested_steps())
    return round_up(budget_s + ends - deadline) if ends > deadline else None
