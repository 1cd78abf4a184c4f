"""Lets the script warm up, and then times its steps with no observer attached."""

from __future__ import annotations

import statistics
import sys

from ..devices import xla
from ..evidence.run_length import planned_steps
from ..facts.usage import Usage
from ..hub import tracing
from ..imports import ImportWatcher
from ..lines import backward
from ..lines.timer import LineTimer
from ..queries import operations_in_tf32
from ..recorders.profile import Phase

USUAL_STEPS = 30
_MAX_WARMUP_STEPS = 120
_MIN_TIMED_S = 1.0
_STABILITY_WINDOW, _STABLE_WITHIN = 10, 0.1
_READ_EVERY_STEPS = 200
_COUNTED_STEPS = 2
_EARLY_STEPS = range(3, 10)  # Their lines are timed, to tell later which of them have grown.


class WarmUp(Phase):
    name = "warming up"

    def install(self, imports: ImportWatcher) -> None:
        profile = self.profile
        self._timer = LineTimer(profile.files)
        profile.other_profilers.install(imports)
        # The clean timing runs as the script does.
        backward.keep_on_this_thread(lambda: not profile.wants_losses or tracing.is_active())

    def training_began(self) -> None:
        if self.plan.beyond_steps:
            profile = self.profile
            profile.planned_steps = planned_steps(profile.files, profile.backward_passes)

    def step_begins(self) -> None:
        if self.profile.steps % _READ_EVERY_STEPS == 0:
            self.profile.read_steps()
        is_early = self.profile.steps - self.plan.wait in _EARLY_STEPS
        if not (is_early and self.plan.in_depth and self.plan.warmup is None):
            self._timer.stop_listening()
        elif not self._timer.is_listening:
            self._timer.start()

    def step_ended(self) -> None:
        if self._timer.is_listening:
            self.result.early_line_steps.append(self._timer.take())
            self.result.phase_ends["early_timed"] = self.profile.steps

    def has_enough(self) -> bool:
        if not (steps := self.durations[self.plan.wait :]):
            return False
        if self.plan.warmup is not None:
            return len(steps) >= self.plan.warmup
        # The first step holds start-up and compilation, which say nothing about the others.
        is_late = len(steps) >= 3 and sum(steps[1:]) >= self.plan.phase_budget_s / 2
        has_settled = len(steps) >= USUAL_STEPS and _is_stable(steps)
        return self.profile.agreed(is_late or has_settled or len(steps) >= _MAX_WARMUP_STEPS)

    def stop(self) -> None:
        self._timer.stop_listening()
        self.result.phase_ends["warmup"] = self.profile.steps
        latest = self.durations[1:][-_STABILITY_WINDOW:]
        self.profile.clean_step_s = statistics.median(latest) if latest else 0.0


class CountingWarmUp(WarmUp):
    """Warms up, and notes the loaders and the samples of the two steps that follow the first."""

    def training_began(self) -> None:
        super().training_began()
        self.usage = Usage(self.profile.inventory)
        self.usage.listen()

    def step_ended(self) -> None:
        if len(self.durations) == 1 + _COUNTED_STEPS:
            self.usage.stop_listening()
            self.result.observed = self.usage.summary(_COUNTED_STEPS)

    def has_enough(self) -> bool:
        return len(self.durations) > _COUNTED_STEPS and super().has_enough()


class CleanTiming(Phase):
    name = "timing"

    def start(self) -> bool:
        self._counters = xla.counters() if isinstance(self.profile.device, xla.Xla) else None
        self._steps = self.plan.timed
        self._agree_on_steps(self.profile.clean_step_s)
        return True

    def has_enough(self) -> bool:
        step_s = statistics.fmean(self.durations)
        self._agree_on_steps(step_s)
        return len(self.durations) >= (self._steps or self._steps_for(step_s))

    def stop(self) -> None:
        profile, result = self.profile, self.result
        result.phase_ends["timed"] = profile.steps
        profile.clean_steps_s = self.durations
        profile.clean_step_s, profile.wants_losses = statistics.median(self.durations), False
        profile.note_memory()
        result.tf32 = operations_in_tf32() if profile.device.device.type == "cuda" else []
        result.python_profiler = sys.getprofile() is not None
        if self._counters is not None:
            result.xla = self._counters, xla.counters()

    def _agree_on_steps(self, step_s: float) -> None:
        """Have the ranks agree once on how many steps to time, so no broadcast is timed."""
        if self._steps is None and self.profile.ranks > 1 and step_s:
            self._steps = self.profile.agreed(self._steps_for(step_s))

    def _steps_for(self, step_s: float) -> int:
        wanted = max(USUAL_STEPS, min(_MIN_TIMED_S / step_s, self.profile.most_steps))
        return int(max(3, min(wanted, self.plan.phase_budget_s / step_s)))


def _is_stable(steps: list[float]) -> bool:
    latest = statistics.median(steps[-_STABILITY_WINDOW:])
    before = statistics.median(steps[-2 * _STABILITY_WINDOW : -_STABILITY_WINDOW])
    return before <= latest * (1 + _STABLE_WITHIN)
