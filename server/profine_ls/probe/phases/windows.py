"""Times one run of a script's sweep, in windows of steps."""

from __future__ import annotations

from ..recorders.profile import Phase, ProfileRecorder
from ..recorders.stopping import Windows, is_saturated
from ..wire.jobs import WindowsPlan
from ..wire.results import WindowsResult
from .timing import CountingWarmUp


class SweptWarmUp(CountingWarmUp):
    """Corrects the count of samples by the batch size that is swept."""

    plan: WindowsPlan

    def stop(self) -> None:
        super().stop()
        seen = self.result.observed
        assert seen is not None
        batch, shape = self.plan.batch_size, self.usage.input_shape
        if batch is None or seen.samples_from == "loader":
            return
        if batch in shape and seen.samples_per_step:  # A sequence's length may come first.
            seen.samples_per_step *= batch / shape[0]
        else:
            seen.samples_per_step, seen.samples_from = batch / self.profile.ranks, "argument"


class WindowTiming(Phase):
    name = "timing"
    plan: WindowsPlan

    def __init__(self, profile: ProfileRecorder) -> None:
        super().__init__(profile)
        self._windows = Windows(self.plan.rules)

    def has_enough(self) -> bool:
        size = self.plan.rules.window_size
        if len(self.durations) % size:
            return False
        self._windows.add(window := self.durations[-size:])
        is_late = sum(window) > self.profile.seconds_left
        return self.profile.agreed(self._windows.is_done or is_late)

    def stop(self) -> None:
        windows, observed = self._windows, self.result.observed
        per_rank = observed.samples_per_step if observed else None
        samples = per_rank * self.profile.ranks if per_rank else 1
        throughput = samples * len(windows.latencies) / sum(windows.latencies)
        self.result.windows = WindowsResult(
            count=windows.count,
            stable=windows.is_stable,
            steps=len(windows.latencies),
            saturated=is_saturated([*self.plan.earlier_throughputs, throughput], self.plan.rules),
        )
