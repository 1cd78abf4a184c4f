"""Ends epochs early, and samples what runs between them: evaluation, saving and worker starts."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from types import FrameType
from typing import Any, Callable, NamedTuple, NoReturn

from ..devices.torch_device import Device
from ..facts.usage import MODULE_CALL
from ..frames import ProjectPaths, frames_from
from ..hub.compiler import force_eager
from ..imports import ProjectFiles
from ..lines.sampler import Sampling
from ..recorders.profile import Phase
from ..sealing.epochs import EpochCutter, Pass
from ..sealing.seal import Seal
from ..wire.events import Finished
from ..wire.training import EpochEnds, Work, WorkKind

_EPOCH_STEPS = 2
# Enough ends to meet work twice that comes every ten epochs, if the others are quick.
_MAX_ENDS, _MIN_ENDS, _ENOUGH_S = 12, 2, 4.0
_MAX_STEPS_WITHOUT_END = 8
_EVALUATED_BATCHES, _EVALUATED_S = 6, 0.5
_COMPILER = (
    os.path.join("_dynamo", "convert_frame.py"),
    os.path.join("_inductor", "compile_fx.py"),
)


class _Sample(NamedTuple):
    moment: float
    seconds: float
    place: tuple[str, int]
    kind: WorkKind


@dataclass
class _Pass(Pass):
    place: tuple[str, int] = ("", 0)
    began: float = 0.0
    backward_passes: int = 0  # This is the run's count when the pass began.
    length: int | None = None
    first_batch_came: float = float("inf")
    second_was_asked: float = float("inf")
    last_was_asked: float = 0.0
    trains: bool = False
    limit: int | None = None
    was_cut: bool = False

    def weight_at(self, moment: float) -> float:
        """Return the factor that scales a sample of a cut pass up to the whole pass.

        The first batch is not scaled, since it starts the workers.
        """
        if self.was_cut and self.length and moment > self.second_was_asked:
            return (self.length - 1) / (self.batches - 1)
        return 1.0


class EpochEndPhase(Phase):
    """Times the end of an epoch. It saves the profile first, in case a cut breaks the script."""

    name = "timing the end of an epoch"

    def start(self) -> bool:
        profile, self._finishing = self.profile, threading.Lock()
        if not profile.device.is_traced:
            return False
        self.result.cannot_cut_epochs = not profile.seal.is_tight
        if not profile.uses_a_loader() or self.result.cannot_cut_epochs:
            return False
        profile.save(finished=True)
        force_eager(False)
        budget_s = min(self.plan.phase_budget_s, profile.seconds_left)
        self._timer = EpochEndTimer(
            profile.seal, profile.files, profile.device, profile.ranks, budget_s, self.stop
        )
        profile.seal.before_own_programs(self.stop)
        self._timer.start()
        return True

    def step_ended(self) -> None:
        self._timer.step_ended()

    def has_enough(self) -> bool:
        return self.profile.agreed(self._timer.is_done)

    def stop(self, script_ended: bool = False) -> NoReturn:
        """Save the result and wait to be killed. Any thread may call this, and the first saves."""
        if self._finishing.acquire(blocking=False):
            self.result.epoch_ends = self._timer.stop(script_ended)
            self.result.phase_ends["all"] = self.profile.steps
            self.profile.run.save("result", self.result)
            self.profile.run.stop(Finished())
        while True:
            time.sleep(1)

    def script_ended(self) -> None:
        self.stop(script_ended=not hasattr(sys, "last_value"))


class EpochEndTimer(EpochCutter[_Pass]):
    def __init__(
        self,
        seal: Seal,
        files: ProjectFiles,
        device: Device,
        ranks: int,
        budget_s: float,
        on_timeout: Callable[[], None],
    ) -> None:
        super().__init__(seal)
        self.result = EpochEnds()
        self._paths, self._device = ProjectPaths(files), device
        self._started, self._budget_s, self._on_timeout = time.perf_counter(), budget_s, on_timeout
        self._sampling, self._thread = Sampling(self._see), threading.get_ident()
        # Ranks that evaluate together must stop at the same batch.
        self._evaluated_s = _EVALUATED_S if ranks == 1 else 0.0
        self._samples: list[_Sample] = []  # These were taken since the last step.
        self._new_passes: list[_Pass] = []  # These began since the last step.
        self._latest: _Pass | None = None  # This pass gave the latest batch.
        self._feeding: _Pass | None = None  # This pass gave the latest batch that was trained on.
        self._epoch: _Pass | None = None
        self._steps_in_epoch = self._batches_before = 0
        self._batches_per_step: int | None = None

    def start(self) -> None:
        self.install()
        self._sampling.start()

    @property
    def is_done(self) -> bool:
        ends, seconds = len(self.result.ends), time.perf_counter() - self._started
        if self._steps_in_epoch > _MAX_STEPS_WITHOUT_END or ends >= _MAX_ENDS:
            return True
        # Another end must fit in the budget.
        return ends > 0 and seconds > (_ENOUGH_S if ends >= _MIN_ENDS else self._budget_s / 2)

    def step_ended(self) -> None:
        self._device.synchronize()
        epoch = self._feeding
        if epoch is not self._epoch:
            if self._epoch is not None and epoch in self._new_passes:
                self.result.ends.append(self._work_before(epoch))
            self._epoch, self._steps_in_epoch = epoch, 0
        elif epoch is not None and not self._batches_per_step:
            self._batches_per_step = epoch.batches - self._batches_before
            if epoch.length and self._batches_per_step:
                self.result.steps_per_epoch = epoch.length / self._batches_per_step
        if epoch is not None:
            self._batches_before = epoch.batches
            if self._batches_per_step and epoch.limit is None:
                epoch.limit = epoch.batches + (_EPOCH_STEPS - 1) * self._batches_per_step
        self._steps_in_epoch += 1
        self._samples, self._new_passes = [], []

    def stop(self, script_ended: bool = False) -> EpochEnds:
        """Stop sampling and return the ends. One that still runs counts if there is no other."""
        self._sampling.stop()
        if not self.result.ends and self._epoch is not None and self._epoch.was_cut:
            self.result.ends.append(self._work_before(None))
            self.result.is_last, self.result.is_cut_off = script_ended, not script_ended
        return self.result

    def _work_before(self, epoch: _Pass | None) -> list[Work]:
        seconds: dict[tuple[tuple[str, int], WorkKind], float] = defaultdict(float)
        others = [found for found in self._new_passes if not found.trains]
        for sample in list(self._samples):
            if epoch is not None and sample.moment > epoch.first_batch_came:
                break
            key, weight = (sample.place, sample.kind), 1.0
            if epoch is not None and sample.moment > epoch.began:
                key = epoch.place, "loading"
            for found in others:
                if found.began <= sample.moment <= found.last_was_asked:
                    key, weight = (found.place, "evaluation"), found.weight_at(sample.moment)
            seconds[key] += weight * sample.seconds
        return [Work(*place, kind, s * 1000) for (place, kind), s in seconds.items() if place[0]]

    def _see(self, frames: dict[int, FrameType], seconds: float) -> None:
        now, stack = time.perf_counter(), list(frames_from(frames.get(self._thread)))
        if now - self._started > self._budget_s:
            self._on_timeout()
        codes = [frame.f_code for frame in stack]
        if not stack or any(code.co_filename.endswith(_COMPILER) for code in codes):
            return  # Compilation happens once, and not in every epoch.
        kind: WorkKind = "other"
        blamed = stack[0]
        if MODULE_CALL in codes:
            kind, blamed = "evaluation", stack[::-1][codes[::-1].index(MODULE_CALL)]
        elif any(code.co_name.lstrip("_").startswith(("save", "dump")) for code in codes):
            kind = "saving"
        self._samples.append(_Sample(now, seconds, self._paths.running_line(blamed), kind))

    def new_pass(self, loader: Any) -> _Pass:
        place, now = self._paths.running_line(sys._getframe()), time.perf_counter()
        begun = _Pass(place=place, began=now, backward_passes=self.backward_passes)
        if loader is not None:
            self._new_passes.append(begun)
        return begun

    def is_long_enough(self, current: _Pass, iterator: Any) -> bool:
        if not current.batches:
            with contextlib.suppress(TypeError, NotImplementedError):
                current.length = len(iterator)
        if not current.trains:
            self._device.synchronize()
        current.last_was_asked = time.perf_counter()
        if current.batches == 1:
            current.second_was_asked = current.last_was_asked
        if current.trains:
            return current.limit is not None and current.batches >= current.limit
        # Without a length, a pass that was cut could not be scaled.
        if current.length is None or current.backward_passes != self.backward_passes:
            return False
        is_long = current.last_was_asked - current.second_was_asked >= self._evaluated_s
        return is_long and _EVALUATED_BATCHES <= current.batches < current.length

    def pass_ended(self, current: _Pass, was_cut: bool) -> None:
        current.was_cut = was_cut

    def batch_came(self, current: _Pass) -> None:
        current.first_batch_came = min(current.first_batch_came, time.perf_counter())
        self._latest = current
        if current.trains:
            _validate_with_lightning(after_this_batch=current.batches == current.limit)

    def backward_began(self) -> None:
        if self._latest is not None:
            self._latest.trains, self._feeding = True, self._latest


def _validate_with_lightning(after_this_batch: bool) -> None:
    """Make Lightning validate after the last batch of a cut epoch.

    Its Trainer validates after a number of batches, and not when the loader ends.
    """
    for frame in frames_from(sys._getframe()):
        if frame.f_code.co_name == "fit" and "lightning" in frame.f_code.co_filename:
            trainer: Any = frame.f_locals.get("self")
            batches = getattr(trainer, "num_training_batches", None)
            if getattr(trainer, "val_check_interval", None) == 1.0 and batches:
                trainer.val_check_batch = 1 if after_this_batch else batches
