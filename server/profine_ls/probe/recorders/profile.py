"""Takes a script through the phases of a profile, so that no observer is timed by another."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any, TypeVar

import torch

from ..imports import ImportWatcher, ProjectFiles
from ..lines.startup import StartUp
from ..profilers.compilation import Compilations
from ..profilers.foreign import OtherProfilers
from ..run import Run
from ..sealing.seal import Seal
from ..wire.jobs import ProfilePlan
from .base import Recorder

_Decision = TypeVar("_Decision", bool, int)
_USABLE_PART_OF_TIMEOUT = 0.8
_COMPARED_STEPS, _COMPARED_S = 30, 3.0
_MAX_STEPS, _PART_OF_THE_STEPS = 1000, 0.15


class Phase:
    """Watches consecutive steps with one observer. The methods are in the order of their calls."""

    name = ""  # The user sees it as progress.
    waits_for_device = False  # If so, a step's duration includes the work that it launched.

    def __init__(self, profile: ProfileRecorder) -> None:
        self.profile, self.plan, self.result = profile, profile.plan, profile.result
        self.durations: list[float] = []  # These are its steps so far, in seconds.

    def install(self, imports: ImportWatcher) -> None:
        """Install hooks, just after torch has been imported."""

    def training_began(self) -> None:
        """Act once the run's first step has ended."""

    def start(self) -> bool:
        """Begin, and return whether the phase needs any steps. If not, nothing more is called."""
        return True

    def step_begins(self) -> None:
        """Act just before the script goes on to its next step."""

    def step_ended(self) -> None:
        """Act after a step, whose duration has been added."""

    def has_enough(self) -> bool:
        raise NotImplementedError

    def stop(self) -> None:
        """Put what the phase found into the result."""

    def script_ended(self) -> None:
        """Act when the script ends in the middle of this phase."""


class ProfileRecorder(Recorder):
    plan: ProfilePlan
    follows_xla = True

    def __init__(self, run: Run, files: ProjectFiles, seal: Seal) -> None:
        super().__init__(run, files, seal)
        self.phases: list[Phase] = []
        self.startup: StartUp | None = None
        self.planned_steps: int | None = None  # The first step's loops suggest this many.
        self.clean_steps_s: list[float] = []
        self.clean_step_s = 0.0  # This is their median, and at first that of the warm-up.
        self.other_profilers = OtherProfilers()
        self._compilations = Compilations(files, lambda: self.steps)
        self._group: Any = None
        self._last_step_end = time.perf_counter()

    def install(self, imports: ImportWatcher) -> None:
        self._compilations.install(imports)
        for phase in self.phases:
            phase.install(imports)
        self._steps = self._phase_of_each_step()
        self._phase = next(self._steps)

    def after_update(self, optimizer: Any) -> None:
        self.inventory.see_update(optimizer)

    def step_ended(self) -> None:
        if self.steps == 1:
            self.result.startup_work = self.startup.stop() if self.startup else []
            self.inventory.training_began()
            if self.ranks > 1:
                self._group = torch.distributed.new_group(backend="gloo")
            for phase in self.phases:
                phase.training_began()
        if self._phase.waits_for_device:
            self.device.synchronize()
        now = time.perf_counter()
        self._phase.durations.append(now - self._last_step_end)
        self._last_step_end = now
        self._phase = next(self._steps)
        self.run.report_progress(self._phase.name, self.steps)

    def script_ended(self) -> None:
        if self.is_training_process:
            self._phase.script_ended()
        super().script_ended()

    def complete_result(self) -> None:
        self.result.phase_ends["all"] = self.steps
        self.result.compilation = self._compilations.report()
        self.result.late_compilations = self._compilations.late
        self.result.silenced_profilers = sorted(self.other_profilers.silenced)
        self.result.other_device_users = self.device.other_users(self.ranks)

    def agreed(self, value: _Decision) -> _Decision:
        """Return the first rank's value, since all ranks must change phase at the same step."""
        if self._group is None:
            return value
        message = torch.tensor([int(value)], device="cpu")
        torch.distributed.broadcast(message, src=0, group=self._group)
        return type(value)(message.item())

    def restart_clock(self) -> None:
        """Keep what a phase has just done out of the next step's time."""
        self._last_step_end = time.perf_counter()
        if self.wants_losses:
            self.step_started = self.device.mark()

    def uses_a_loader(self) -> bool:
        return self.agreed(bool(self.result.observed and self.result.observed.loaders))

    def has_compared_enough(self, steps: list[float]) -> bool:
        """Return whether a phase that alternates between two conditions has enough steps."""
        is_late = len(steps) >= 4 and sum(steps) >= min(_COMPARED_S, self.plan.phase_budget_s)
        return self.agreed(is_late or len(steps) >= _COMPARED_STEPS)

    @property
    def has_steps_to_spare(self) -> bool:
        """Return whether phases may add steps. They may not if the script ended too soon before."""
        return self.plan.line_timed is None

    @property
    def most_steps(self) -> float:
        """Return how many steps one phase may take, so that a short script lasts through all."""
        return min(_MAX_STEPS, _PART_OF_THE_STEPS * (self.planned_steps or math.inf))

    @property
    def seconds_left(self) -> float:
        usable_s = _USABLE_PART_OF_TIMEOUT * self.run.config.job.timeout_s
        return usable_s - (time.perf_counter() - self.run.started)

    def _phase_of_each_step(self) -> Iterator[Phase]:
        for phase in self.phases:
            if not phase.start():
                continue
            while not (phase.durations and phase.has_enough()):
                phase.step_begins()
                yield phase
                phase.step_ended()
            phase.stop()
        self.finish()
