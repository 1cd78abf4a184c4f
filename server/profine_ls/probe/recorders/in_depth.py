"""A profile with the further phases that a reader needs, and a search does not."""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import NoReturn

import torch

from ..devices.peaks import measure_peaks
from ..evidence.run_length import planned_steps
from ..hooks.compiler import force_eager
from ..imports import ImportWatcher, ProjectFiles
from ..lines.timer import LineTimer
from ..profilers import workers
from ..run import Run
from ..sealing.seal import Seal
from ..wire.events import Finished
from .epoch_ends import EpochEndTimer
from .profile import ProfileRecorder, Steps

_EARLY_STEPS = range(3, 10)  # whose lines are timed, to tell later which of them have grown
_USABLE_PART_OF_TIMEOUT = 0.8


class InDepthRecorder(ProfileRecorder):
    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__(run, files, seal)
        self._early_timer = LineTimer(files, self.loop)
        self._epochs: EpochEndTimer | None = None
        self._finishing = threading.Lock()

    def install(self, imports: ImportWatcher) -> None:
        super().install(imports)
        self._kernels.install(imports)

    def step_ended(self) -> None:
        if self.steps == 1:
            self.result.planned_steps = planned_steps(self.files, self.backward_passes)
        super().step_ended()

    def script_ended(self) -> None:
        if self._epochs is not None and self._pid == os.getpid():
            has_failed = hasattr(sys, "last_value")
            self._finish_epochs(script_ended=not has_failed)
        super().script_ended()

    def warm_up_step(self) -> Steps:
        if self.plan.warmup is not None or self.steps - self.plan.wait not in _EARLY_STEPS:
            yield
            return
        self._early_timer.start()
        yield
        self.result.early_line_steps.append(self._early_timer.take())
        self._early_timer.stop()
        self.result.phase_ends["early_timed"] = self.steps
        if self.loop is not None:
            self.loop.start()

    def last_phases(self) -> Steps:
        self._measure_peaks()
        yield from self._time_transforms()
        yield from super().last_phases()
        yield from self._time_epoch_ends()

    def _measure_peaks(self) -> None:
        seen = self.result.observed
        if seen is not None:
            halves = [*seen.precisions, *(name for model in seen.models for name in model.dtypes)]
            half = next((name for name in halves if name in ("bfloat16", "float16")), None)
            self.result.peaks = measure_peaks(self.device, half and getattr(torch, half))

    def _time_transforms(self) -> Steps:
        if self.schedule.has_steps_to_spare and self._uses_a_loader() and self._fetches:
            self.run.set_flag(workers.TRANSFORMS_FLAG)
            self._fetches.times_transforms = True
            yield from self.phase("timing transforms", self.schedule.transformed_enough)
            self._fetches.times_transforms = False

    def _uses_a_loader(self) -> bool:
        return self.schedule.shared(bool(self.result.observed and self.result.observed.loaders))

    def _time_epoch_ends(self) -> Steps:
        """The profile is saved first, since a script may not survive an epoch that ends early."""
        job = self.run.config.job
        self.result.cannot_cut_epochs = not self.seal.is_tight
        if not self._uses_a_loader() or self.result.cannot_cut_epochs:
            return
        left_s = _USABLE_PART_OF_TIMEOUT * job.timeout_s - (time.perf_counter() - self.run.started)
        self._save(finished=True)
        self._observer = None
        _leave_torch_modes()
        force_eager(False)
        if self.loop is not None:
            self.loop.start()
        budget_s = min(self.plan.phase_budget_s, left_s)
        epochs = EpochEndTimer(
            self.seal, self.files, self.device, self.ranks, budget_s, self._finish_epochs
        )
        self._epochs = epochs
        self.seal.before_own_programs(self._finish_epochs)
        epochs.start()
        for _ in self.phase(
            "timing the end of an epoch", lambda _: self.schedule.shared(epochs.is_done)
        ):
            yield
            epochs.step_ended()
        self._finish_epochs()

    def _finish_epochs(self, script_ended: bool = False) -> NoReturn:
        """Any thread may call this. The first saves, and each waits to be killed."""
        if self._finishing.acquire(blocking=False) and self._epochs is not None:
            self.result.epoch_ends = self._epochs.stop(script_ended)
            self.result.phase_ends["all"] = self.steps
            self.run.save("result", self.result)
            self.run.stop(Finished())
        while True:
            time.sleep(1)


def _leave_torch_modes() -> None:
    """Those of the facts slow every operator. One that is handling a call cannot be left."""
    package = __name__.partition(".")[0]
    while type(torch.overrides._get_current_function_mode()).__module__.startswith(f"{package}."):
        torch.overrides._pop_mode()
