"""One run of a script's sweep: its steps, in windows."""

from __future__ import annotations

import sys
import time
from types import FrameType

from ..wire.jobs import WindowsPlan
from ..wire.results import WindowsResult
from .profile import ProfileRecorder, Steps
from .stopping import Windows, is_saturated

_OBSERVED_STEPS = 2
_USABLE_PART_OF_TIMEOUT = 0.8


class WindowRecorder(ProfileRecorder):
    plan: WindowsPlan

    def phases(self) -> Steps:
        yield from self._count_samples()
        yield from self.warm_up()
        rules = self.plan.rules
        windows, is_done = Windows(rules), False
        while not is_done:
            yield from self.phase("timing", lambda steps: len(steps) >= rules.window_size)
            windows.add(self.durations)
            next_end = time.perf_counter() - self.run.started + sum(self.durations)
            is_late = next_end > _USABLE_PART_OF_TIMEOUT * self.run.config.job.timeout_s
            is_done = self.schedule.shared(windows.is_done or is_late)
        samples = self.result.observed and self.result.observed.samples_per_step
        throughput = (
            (samples * self.ranks if samples else 1)
            * len(windows.latencies)
            / sum(windows.latencies)
        )
        self.result.windows = WindowsResult(
            count=windows.count,
            stable=windows.is_stable,
            steps=len(windows.latencies),
            saturated=is_saturated([*self.plan.earlier_throughputs, throughput], rules),
        )

    def _count_samples(self) -> Steps:
        def see(frame: FrameType, event: str, _: object) -> None:
            if event == "call":
                self.usage.see_call(frame)

        theirs = sys.getprofile()
        sys.setprofile(see)
        yield from self.phase("warming up", lambda steps: len(steps) >= _OBSERVED_STEPS)
        sys.setprofile(theirs if callable(theirs) else None)
        seen = self.result.observed = self.usage.summary(_OBSERVED_STEPS)
        batch, shape = self.plan.batch_size, self.usage.input_shape
        if batch is None or seen.samples_from == "loader":
            return
        if batch in shape and seen.samples_per_step:  # a sequence may come first
            seen.samples_per_step *= batch / shape[0]
        else:
            seen.samples_per_step, seen.samples_from = batch / self.ranks, "argument"
