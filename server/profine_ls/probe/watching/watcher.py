"""Reads the clock after each step, samples the stack now and then, and reports windows of steps.

Only the training thread calls torch, since another thread that does so can abort the exit.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import random
import threading
from collections import deque
from types import FrameType
from typing import Any

import torch

from ..clock import now
from ..devices.choice import device_of
from ..evidence.samplers import trust_lengths
from ..facts.denormals import have_denormals
from ..frames import ProjectPaths, forget_variables
from ..hub.compiler import prepare_compiler
from ..imports import ImportWatcher, ProjectFiles
from ..lines.activity import Activity, activity_of, running_code
from ..lines.named_loop import NamedLoop
from ..lines.sampler import Sampling
from ..lines.startup import StartUp
from ..lookout import Lookout
from ..queries import current_rank
from ..recorders.base import environment_of
from ..recorders.listener import StepListener
from ..recorders.steps import StepDetector
from ..schedule.length import LOOKS, RunLength
from ..schedule.remainder import what_follows
from ..wire.jobs import LoopLines
from ..wire.training import Unseen
from ..wire.watching import POSITION, REPORT, Beginning, Report, Window
from .mailbox import Mailbox
from .windows import Windows

# Windows begin short, so that a change in the first second has a "before".
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S, _WINDOW_PART = 0.2, 2.0, 0.05
_MAX_WINDOW_STEPS = 4000
# Samples come more often for a moment: at first, and when the step has changed.
_INTERVAL_S, _CLOSE_INTERVAL_S, _MOMENT_S, _BETWEEN_MOMENTS_S = 0.2, 0.008, 2.5, 60.0
_CHANGED = 1.25
_DENORMALS_PART = 0.001  # Looking may take this much of the time.


class Watcher(StepListener):
    def __init__(
        self, mailbox: Mailbox, files: ProjectFiles, startup: StartUp, started: float
    ) -> None:
        super().__init__()
        self.wants_losses = False
        self._mailbox, self._files, self._paths = mailbox, files, ProjectPaths(files)
        self._startup, self._started = startup, started
        self._pid = self._thread = self._steps = self._backward_passes = 0
        self._began = self._last_end = self._window_ends = self._denormals_due = 0.0
        self._moment_ends = self._next_moment = self._settled_s = 0.0
        self._durations: list[float] = []
        self._samples: dict[tuple[int, Activity], tuple[float, int]] = {}
        self._outbox: deque[Report] = deque(maxlen=64)
        self._sampling, self._jitter = Sampling(self._see, self._interval_s), random.Random(0)
        self._optimizer: Any = None
        self._quickest_s = float("inf")
        self._length: RunLength | None = RunLength(files)  # It is None once it has been read.
        self._first_step = 0  # The running training began after this step.
        self._planned: int | None = None
        self._unseen: list[Unseen] = []

    def install(self, imports: ImportWatcher, loop: LoopLines | None) -> None:
        trust_lengths()
        detector = StepDetector(self, str(loop) if loop else None)
        detector.install()
        if loop is not None:
            NamedLoop(self._files, loop, detector.loop_repeated).listen()
        prepare_compiler(imports)
        Lookout(
            self._files, lambda: self._steps, lambda at: self._mailbox.send(POSITION, at)
        ).start()
        atexit.register(self._script_ended)

    def optimizer_created(self) -> None:
        if any(found.kind == "another_training" for found in self._unseen):
            self._length, self._first_step = RunLength(self._files), self._steps
            self._planned, self._unseen = None, []

    def backward_began(self) -> None:
        self._backward_passes += 1

    def after_update(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def failures_reported(self) -> contextlib.AbstractContextManager[None]:
        return self._mailbox.faults_reported()

    def end_step(self, source: str, losses: list[Any], tensor: Any) -> None:
        ended, optimizer, self._optimizer = now(), self._optimizer, None
        if self._mailbox.has_failed:
            return
        self._durations.append(ended - self._last_end)
        self._steps, self._last_end = self._steps + 1, ended
        is_due = ended >= self._window_ends or len(self._durations) >= _MAX_WINDOW_STEPS
        if self._length is None and not is_due:
            return
        with self.failures_reported():
            if self._pid != os.getpid():
                self._begin(source, tensor)
            elif is_due:
                self._report(window=self._close_window(optimizer))
            if self._length is not None:
                self._read_length(self._length)

    def _begin(self, source: str, tensor: Any) -> None:
        self._pid, self._thread, self._began = os.getpid(), threading.get_ident(), self._last_end
        self.device, self._rank = device_of(tensor, only_profiles=True), current_rank()[0]
        self._windows = Windows(running_code(), runs_ahead=self.device.device.type != "cpu")
        self._durations, self._window_ends = [], self._began + _SHORTEST_WINDOW_S
        self._moment_ends = self._began + _MOMENT_S
        startup = 1000 * (self._began - self._started), self._startup.stop()
        environment = environment_of(self.device)
        self._report(beginning=Beginning(environment, source, *startup, self._files.imported()))
        self._sampling.start()

    def _read_length(self, length: RunLength) -> None:
        steps, passes, self._backward_passes = (
            self._steps - self._first_step,
            self._backward_passes,
            0,
        )
        length.look(steps, passes)
        if steps >= LOOKS:
            self._unseen = [*what_follows(self._files), *length.early_exits]
            self._planned, self._length = length.steps and self._first_step + length.steps, None
        forget_variables()

    def _close_window(self, optimizer: Any) -> Window:
        durations, self._durations = self._durations, []
        samples, self._samples = self._samples, {}
        window = self._windows.close(self._steps - len(durations), durations, samples.copy())
        window_s = max(_SHORTEST_WINDOW_S, _WINDOW_PART * (now() - self._began))
        self._window_ends = now() + min(window_s, _LONGEST_WINDOW_S)
        self._look_closely_if_changed(self._windows.usual_s)
        if self.device.device.type == "cuda":
            window.device_bytes = int(torch.cuda.memory_reserved(self.device.device))
        self._quickest_s = min(self._quickest_s, self._windows.usual_s)
        is_slower = self._windows.usual_s > _CHANGED * self._quickest_s
        if optimizer is not None and is_slower and (began := now()) > self._denormals_due:
            window.has_denormals = have_denormals([optimizer])
            self._denormals_due = began + (now() - began) / _DENORMALS_PART
        return window

    def _report(self, **contents: Any) -> None:
        self._outbox.append(
            Report(self._rank, self._steps, self._planned, self._unseen, **contents)
        )

    def _script_ended(self) -> None:
        if self._pid != os.getpid() or self._mailbox.has_failed:
            return
        with self.failures_reported():
            self._sampling.stop()
            after = {key: v for key, v in self._samples.copy().items() if key[0] == self._steps}
            self._samples = {k: v for k, v in self._samples.copy().items() if k not in after}
            window = self._close_window(None) if self._durations else None
            work = self._windows.work_in(after)
            self._report(window=window, ending_s=now() - self._last_end, ending_work=work)
            self._send()

    def _look_closely_if_changed(self, usual_s: float) -> None:
        shorter_s, longer_s = sorted((usual_s, self._settled_s))
        if now() < self._moment_ends:
            self._settled_s = usual_s
        elif longer_s > _CHANGED * shorter_s and now() >= self._next_moment:
            self._settled_s, self._moment_ends = usual_s, now() + _MOMENT_S
            self._next_moment = now() + _BETWEEN_MOMENTS_S

    def _interval_s(self) -> float:
        """Return the time to the next sample. It varies, so as not to keep time with the steps."""
        usual_s = _CLOSE_INTERVAL_S if now() < self._moment_ends else _INTERVAL_S
        return usual_s * self._jitter.uniform(0.5, 1.5)

    def _see(self, frames: dict[int, FrameType], seconds: float) -> None:
        with self.failures_reported():
            key = self._steps, activity_of(frames.get(self._thread), self._paths)
            samples = self._samples
            before_s, count = samples.get(key, (0.0, 0))
            samples[key] = before_s + seconds, count + 1
            self._send()
        if self._mailbox.has_failed:
            self._sampling.stop()

    def _send(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._mailbox.send(REPORT, self._outbox.popleft())
