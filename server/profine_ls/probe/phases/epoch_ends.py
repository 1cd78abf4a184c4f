"""Ends epochs early, and samples what runs between steps: evaluation, saving and worker starts."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from types import FrameType
from typing import Any, Callable, NamedTuple

from ..facts.epoch_growth import EpochGrowth
from ..frames import ProjectPaths, frames_from
from ..lines import activity
from ..lines.activity import Activity
from ..lines.sampler import Sampling
from ..recorders.profile import ProfileRecorder
from ..schedule.intervals import Interval
from ..sealing.epochs import EpochCutter, Pass
from ..sealing.loops import LoopCutter
from ..wire.training import EpochEnds, IntervalWork, Work, WorkKind

_EPOCH_STEPS = 2
# Enough ends to meet work twice that comes every ten epochs, if the others are quick.
_MAX_ENDS, _MIN_ENDS, _ENOUGH_S = 12, 2, 4.0
_MAX_STEPS_WITHOUT_END = 8
_EVALUATED_BATCHES, _EVALUATED_S = 6, 0.5


class _Sample(NamedTuple):
    moment: float
    seconds: float
    activity: Activity
    interval: Interval | None  # It is part of this work.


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
    is_announced: bool = False  # A trainer was told of its end, and acts before it asks for more.

    def weight_at(self, moment: float) -> float:
        """Return the factor that scales a sample of a cut pass up to the whole pass.

        The first batch is not scaled, since it starts the workers.
        """
        if self.was_cut and self.length and moment > self.second_was_asked:
            return (self.length - 1) / (self.batches - 1)
        return 1.0


class EpochEndTimer(EpochCutter[_Pass]):
    def __init__(
        self,
        profile: ProfileRecorder,
        intervals: list[Interval],
        budget_s: float,
        on_timeout: Callable[[], None],
    ) -> None:
        super().__init__(profile.seal)
        self.result, self.interval_work = EpochEnds(), list[IntervalWork]()
        self.growth = EpochGrowth(profile.files)
        self._paths, self._device = ProjectPaths(profile.files), profile.device
        self._started, self._budget_s, self._on_timeout = time.perf_counter(), budget_s, on_timeout
        self._sampling, self._thread = Sampling(self._see), threading.get_ident()
        self._training = activity.running_code()
        # Ranks that evaluate together must stop at the same batch.
        self._evaluated_s = _EVALUATED_S if profile.ranks == 1 else 0.0
        self._intervals = intervals
        self._waiting = [each for each in intervals if each.counts_epochs]
        self._due: Interval | None = None
        self._cuts_epochs = False
        self._loop: LoopCutter | None = None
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

    def make_due(self, interval: Interval | None) -> None:
        self._due = interval
        if interval is not None:
            interval.make_due()

    def cut_epochs(self, loop: LoopCutter | None) -> None:
        """From now on, cut this loop short, or else the passes over the training's loader."""
        self._cuts_epochs, self._loop, self._steps_in_epoch = True, loop, 0
        self._prepare_the_end()

    @property
    def cuts_a_loop(self) -> bool:
        return self._loop is not None

    @property
    def is_done(self) -> bool:
        ends, seconds = len(self.result.ends), time.perf_counter() - self._started
        if self._steps_in_epoch > _MAX_STEPS_WITHOUT_END or ends >= _MAX_ENDS:
            return True
        wants_more = ends < _MIN_ENDS or self._waiting or self._due or self.growth.is_looking
        # Another end must fit in the budget.
        return ends > 0 and seconds > (self._budget_s / 2 if wants_more else _ENOUGH_S)

    def step_ended(self) -> None:
        self._device.synchronize()
        has_ended = self._loop_has_ended() if self._loop else self._loader_has_ended()
        if has_ended and self._cuts_epochs:
            self.result.ends.append(self._work(None, None if self._loop else self._epoch))
            self.growth.epoch_ended()
        if self._due is not None and (has_ended or not self._due.counts_epochs):
            self._due.was_timed = self._due.has_come
            self._note_interval()
        self._steps_in_epoch = 1 if has_ended else self._steps_in_epoch + 1
        if self._cuts_epochs:
            self._prepare_the_end()
        self._samples, self._new_passes = [], []

    def stop(self, script_ended: bool = False) -> EpochEnds:
        """Stop sampling and return the ends. One that still runs counts if there is no other."""
        self._sampling.stop()
        self._note_interval()
        was_cut = self._loop.cuts if self._loop else self._epoch and self._epoch.was_cut
        went_on = self._steps_in_epoch > _MAX_STEPS_WITHOUT_END
        if was_cut and not (self.result.ends or went_on):
            self.result.ends.append(self._work(None, None))
            self.result.is_last, self.result.is_cut_off = script_ended, not script_ended
        return self.result

    def _loop_has_ended(self) -> bool:
        return self._loop is not None and self._loop.cuts > len(self.result.ends)

    def _loader_has_ended(self) -> bool:
        before, epoch = self._epoch, self._feeding
        if epoch is not None and epoch is before and not self._batches_per_step:
            self._batches_per_step = epoch.batches - self._batches_before
            if epoch.length and self._batches_per_step:
                self.result.steps_per_epoch = epoch.length / self._batches_per_step
        self._epoch, self._batches_before = epoch, epoch.batches if epoch else 0
        return before is not None and epoch is not before and epoch in self._new_passes

    def _prepare_the_end(self) -> None:
        epoch = self._epoch
        if self._loop is not None and self._steps_in_epoch >= _EPOCH_STEPS:
            self._loop.cut_at_next_pass()
        elif epoch is not None and self._batches_per_step and epoch.limit is None:
            epoch.limit = epoch.batches + (_EPOCH_STEPS - 1) * self._batches_per_step
        if self._due is None and self._waiting:
            self.make_due(self._waiting.pop(0))

    def _note_interval(self) -> None:
        due, self._due = self._due, None
        if due is not None:
            due.withdraw()
            if due.has_come:
                work = self._work(due, None)
                self.interval_work.append(
                    IntervalWork(*due.place, due.every, due.counts_epochs, work)
                )

    def _work(self, interval: Interval | None, epoch: _Pass | None) -> list[Work]:
        """Add up an interval's samples, or else those of no interval up to this epoch's start."""
        seconds: dict[tuple[tuple[str, int], WorkKind], float] = defaultdict(float)
        others = [found for found in self._new_passes if not found.trains]
        end = epoch.first_batch_came if epoch else math.inf
        samples = [s for s in list(self._samples) if s.interval is interval and s.moment <= end]
        evaluating = activity.evaluating_functions((s.activity for s in samples), self._training)
        for sample in samples:
            key, weight = activity.work_between_steps(sample.activity, evaluating), 1.0
            if key[1] in ("imports", "compiling"):
                continue  # These happen only the first time.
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
        if not stack:
            return
        candidates = filter(None, (self._due, *self._intervals))
        interval = next((each for each in candidates if each.is_running_in(stack)), None)
        if interval or not (self._loop and self._loop.is_running_in(stack)):
            seen = activity.activity_of(stack[0], self._paths)
            self._samples.append(_Sample(now, seconds, seen, interval))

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
        if current is self._epoch and not current.is_announced:
            # What ran until now was the rest of a step, which the timed steps have counted.
            self._samples = [sample for sample in self._samples if sample.interval]

    def batch_came(self, current: _Pass) -> None:
        current.first_batch_came = min(current.first_batch_came, time.perf_counter())
        self._latest = current
        if current.trains and self._cuts_epochs:
            is_last = current.batches == current.limit
            current.is_announced = _validate_with_lightning(after_this_batch=is_last)

    def backward_began(self) -> None:
        if self._latest is not None:
            self._latest.trains, self._feeding = True, self._latest


def _validate_with_lightning(after_this_batch: bool) -> bool:
    """Make Lightning validate after the last batch of a cut epoch, and return whether it will.

    Its Trainer validates after a number of batches, and not when the loader ends.
    """
    for frame in frames_from(sys._getframe()):
        if frame.f_code.co_name == "fit" and "lightning" in frame.f_code.co_filename:
            trainer: Any = frame.f_locals.get("self")
            batches = getattr(trainer, "num_training_batches", None)
            if getattr(trainer, "val_check_interval", None) == 1.0 and batches:
                trainer.val_check_batch = 1 if after_this_batch else batches
                return True
    return False
