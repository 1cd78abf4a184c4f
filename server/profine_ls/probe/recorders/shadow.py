"""Trains until it has real calls of some units, and from then on only judges their rewrites."""

from __future__ import annotations

import contextlib
import io
import math
from typing import Any, NoReturn

from ..clock import now
from ..conditions import loading
from ..conditions.epochs import ShortEpochs
from ..conditions.spreading import Feed, FeedFinder, across_the_epoch
from ..evidence.loops import all_frames
from ..frames import ProjectPaths
from ..hub import tracing
from ..hub.compiler import force_eager
from ..imports import ImportWatcher, ProjectFiles
from ..run import Run
from ..sealing.seal import Seal
from ..shadowing.building import Installation
from ..shadowing.capturing import ENOUGH_CALLS, Captured, Capturer
from ..shadowing.describing import described
from ..shadowing.judging import Judge
from ..wire.events import Reached
from ..wire.jobs import EvidencePlan
from ..wire.shadows import Judged, Mismatch, Rewritten, Shadowed, ShadowEdit, ShadowPlan
from .base import Recorder

# Steps go on for this long to capture more calls, and for longer to capture a unit's first.
_STEPS_S, _SEEKING_S = 2.0, 6.0
_FEWEST_STEPS, _STEPS_BEFORE_EPOCHS_END, _MAX_STEPS = 3, 10, 2000


class ShadowRecorder(Recorder):
    plan: ShadowPlan

    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__(run, files, seal)
        self._paths = ProjectPaths(files)
        units = [unit for group in self.plan.units for unit in group] + self.plan.also
        self._capturer = Capturer(units, self._paths, lambda: self.steps)
        self._epochs = ShortEpochs(EvidencePlan(0), seal, files, lambda: self.steps)
        self._feed: Feed | None = None
        self._began, self._is_judging = 0.0, False

    def install(self, imports: ImportWatcher) -> None:
        loading.install("without_workers")  # The code of the workers then runs in this process.
        self._epochs.install()
        self.seal.before_own_programs(self._judge_if_ahead)

    def follow_lines(self, imports: ImportWatcher) -> None:
        self._capturer.listen()
        imports.around_libraries = tracing.backend.paused

    def compiler_loaded(self) -> None:
        force_eager(not self._is_judging)

    def end_step(self, source: str, losses: list[Any], tensor: Any) -> None:
        if not self._is_judging:  # A shadow call may take a step of its own.
            super().end_step(source, losses, tensor)

    def step_ended(self) -> None:
        if self.steps == 1:
            self._began, self._finder = now(), FeedFinder(self.files)
        elif self.steps == 2:
            self._spread()
        elif self._feed:
            self._feed.step_ended()
        if self._has_enough():
            self._judge_from_now_on()
        if self._fewest_calls == 0 and self.steps >= self._steps_before_epochs_end:
            self._end_epochs()
        self.run.report_progress("capturing calls", self.steps)

    def script_ended(self) -> None:
        if self.is_training_process and not self._is_judging:
            self._judge_from_now_on()

    @property
    def _fewest_calls(self) -> float:
        captured = self._capturer.captured
        counts = (max(len(captured[unit].calls) for unit in group) for group in self.plan.units)
        return min(counts, default=math.inf)

    @property
    def _steps_before_epochs_end(self) -> int:
        return _FEWEST_STEPS if now() - self._began > _STEPS_S else _STEPS_BEFORE_EPOCHS_END

    def _has_enough(self) -> bool:
        if self.ranks > 1:  # All must stop at the same step.
            return self.steps >= _STEPS_BEFORE_EPOCHS_END
        seconds = now() - self._began
        if self._fewest_calls == 0:
            is_late = seconds > _SEEKING_S and self.steps > 2 * _FEWEST_STEPS
            return is_late or self.steps >= _MAX_STEPS
        is_late = seconds > _STEPS_S and self.steps >= _FEWEST_STEPS
        return is_late or self._fewest_calls >= ENOUGH_CALLS or self.steps > ENOUGH_CALLS

    def _spread(self) -> None:
        feed = self._finder.find(self.backward_passes)
        if feed and self.seal.is_tight and self.ranks == 1:
            self._feed = feed
            feed.start(across_the_epoch())

    def _end_epochs(self) -> None:
        if self._epochs.epoch_steps is None:
            self._epochs.epoch_steps = 2
            self._epochs.inform_lightning(all_frames())

    def _judge_if_ahead(self) -> None:
        if self.steps and not self._is_judging:
            self._judge_from_now_on()

    def _judge_from_now_on(self) -> NoReturn:
        self._is_judging = True
        tracing.stop_all()
        force_eager(False)
        self._epochs.epoch_steps = None
        captured = self._capturer.captured.values()
        with self.failures_reported():
            calls = [described(each) for each in captured if each.calls]
            while True:
                with contextlib.redirect_stdout(io.StringIO()):
                    judged = self._judged(self.plan.edit) if self.plan.edit else []
                self.result.shadowed = Shadowed(calls, judged)
                if not self.run.config.job.keeps_runs:
                    break
                self.save(finished=True)
                self.plan, self.result_name = self.run.wait_for_plan(), "resumed"
                self.run.emit(Reached("stepping", ranks=self.ranks))
        self.finish()

    def _judged(self, edit: ShadowEdit) -> list[Judged]:
        installation = Installation(edit, self._paths, self._capturer)

        def of(rewritten: Rewritten) -> list[Judged]:
            captured = self._capturer.captured.get(rewritten.before) or Captured(rewritten.before)
            if captured.calls:
                judge = Judge(rewritten, captured.calls, installation, self.device)
                judged = judge.judged(self.plan.draws_s, captured.repeated)
                judged.callers = [list(units - {rewritten.before}) for units in captured.callers]
                return [judged]
            parts = [judged for part in rewritten.parts for judged in of(part)]
            return parts or [Judged(rewritten, "unknown", Mismatch("shadow_not_called"))]

        return [judged for rewritten in edit.rewritten for judged in of(rewritten)]
