"""Times the steps for a benchmark with no profiler attached, in turns with the other side."""

from __future__ import annotations

from typing import Any

from .. import seeding
from ..conditions.perturbation import Perturbation
from ..devices.tuning import TuningLock
from ..evidence.batches import WorkerCounter
from ..imports import ImportWatcher, ProjectFiles
from ..queries import parameters_of, random_digests
from ..run import Run
from ..sealing.seal import Seal
from ..wire.jobs import TimingPlan
from .base import Recorder


class TimingRecorder(Recorder):
    plan: TimingPlan

    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__(run, files, seal)
        self._pause_after = set(self.plan.pause_after)
        self._workers = WorkerCounter()
        self._perturbation = Perturbation(self.plan.perturbation)
        self._tuning = TuningLock(run)

    def install(self, imports: ImportWatcher) -> None:
        self._workers.install()
        self._perturbation.install()
        self._tuning.install(imports)

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        if self.plan.perturbation:
            self._perturbation.before_update(parameters_of(optimizer))

    def before_step_is_timed(self) -> None:
        # No work may be left for the other side's turn, even on a stream that native code uses.
        if self.steps in self._pause_after or self.steps >= self.plan.steps:
            self.result.runs_ahead |= self.has_unfinished_step()
            self.device.synchronize()

    def step_ended(self) -> None:
        if self.steps == 1:
            self._tuning.release()
            self.result.random_state = "".join(random_digests(self.device.device))
            if self.plan.reseed is not None:
                seeding.reseed(self.plan.reseed)
        if self.steps >= self.plan.steps:
            self.finish()
        if self.steps in self._pause_after:
            self.run.wait_for_turn()
            if self.run.has_flag("enough"):
                self.finish()
            self.step_started = None if self.plan.settles else self.device.mark()
        self.run.report_progress("timing", self.steps)

    def complete_result(self) -> None:
        self.result.loader_workers = self._workers.workers
        self.result.workers_persist = self._workers.persist
