"""Times the project's lines, in the training process and in those that feed it."""

from __future__ import annotations

import statistics

from ..facts.growth import GrowingContainers
from ..imports import ImportWatcher
from ..lines.sampler import LineSampler
from ..lines.timer import LineTimer
from ..profilers import workers
from ..profilers.helpers import Helpers
from ..recorders.profile import Phase, ProfileRecorder
from .timing import USUAL_STEPS

# At this rate of lines and calls, the line timer may cost a tenth of the step.
_DENSE_EVENTS_PER_S = 200_000
_SAMPLED_S = 2.0
_TRANSFORM_STEPS, _TRANSFORM_S = 4, 1.0


class LineTiming(Phase):
    name = "timing lines"

    def __init__(
        self, profile: ProfileRecorder, helpers: Helpers, containers: GrowingContainers
    ) -> None:
        super().__init__(profile)
        self.fetches = workers.FetchTimer(profile.run, profile.files)
        self._timer, self._helpers, self._containers = LineTimer(profile.files), helpers, containers

    def install(self, imports: ImportWatcher) -> None:
        self.fetches.install()
        self._helpers.install()

    def start(self) -> bool:
        # If some clean steps were slow, the lines are timed for long enough to meet them again.
        clean = self.profile.clean_steps_s
        is_uneven = sum(step > 2 * self.profile.clean_step_s for step in clean) >= 2
        self._wanted = max(USUAL_STEPS, len(clean)) if is_uneven else USUAL_STEPS
        if self.plan.detail == "full":
            self._containers.note_lengths(self.profile.steps)
        self.profile.run.set_flag(workers.START_FLAG)
        self._helpers.start()
        self._timer.start()
        return True

    def step_ended(self) -> None:
        self.result.line_steps.append(self._timer.take())

    def has_enough(self) -> bool:
        if self.plan.line_timed is not None:
            return len(self.durations) >= self.plan.line_timed
        affordable = self.plan.phase_budget_s / 2 / statistics.fmean(self.durations)
        wanted = int(max(2, min(self._wanted, affordable)))
        return self.profile.agreed(len(self.durations) >= wanted)

    def stop(self) -> None:
        self._timer.stop_listening()
        self.result.line_totals = self._timer.totals()
        self.result.waits, self.result.thread_lines = self._helpers.stop()
        self.profile.run.set_flag(workers.STOP_FLAG)
        self.result.phase_ends["line_timed"] = self.profile.steps


class LineSampling(Phase):
    """Samples the lines where the line timer has slowed the step too much."""

    name = "sampling lines"

    def start(self) -> bool:
        profile = self.profile
        if profile.run.config.job.loop is not None or not profile.has_steps_to_spare:
            return False
        events = (sum(line.hits + line.calls for line in step) for step in self.result.line_steps)
        is_dense = statistics.median(events) > _DENSE_EVENTS_PER_S * profile.clean_step_s
        if is_dense := profile.agreed(is_dense):
            self._sampler = LineSampler(profile.files)
            self._sampler.start()
        return is_dense

    def step_ended(self) -> None:
        self.result.sampled_steps.append(self._sampler.take())

    def has_enough(self) -> bool:
        steps = self.durations
        is_long = sum(steps) >= _SAMPLED_S or len(steps) >= self.profile.most_steps
        return self.profile.agreed(is_long and len(steps) >= 2)

    def stop(self) -> None:
        self._sampler.stop()
        self.result.phase_ends["sampled"] = self.profile.steps


class TransformTiming(Phase):
    name = "timing transforms"

    def __init__(self, profile: ProfileRecorder, fetches: workers.FetchTimer) -> None:
        super().__init__(profile)
        self._fetches = fetches

    def start(self) -> bool:
        if self.profile.has_steps_to_spare and self.profile.uses_a_loader():
            self.profile.run.set_flag(workers.TRANSFORMS_FLAG)
            self._fetches.times_transforms = True
        return self._fetches.times_transforms

    def has_enough(self) -> bool:
        steps = self.durations
        return self.profile.agreed(len(steps) >= _TRANSFORM_STEPS or sum(steps) >= _TRANSFORM_S)

    def stop(self) -> None:
        self._fetches.times_transforms = False
