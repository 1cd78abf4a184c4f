"""Samples the running line from another thread.

The line timer slows dense Python code severalfold, too much to subtract reliably. Sampling is
coarse, but slows all code alike.
"""

from __future__ import annotations

import _thread
import sys
import threading
from collections import defaultdict
from time import sleep as _sleep
from types import FrameType
from typing import Callable

from .. import clock
from ..frames import ProjectPaths
from ..imports import ProjectFiles
from ..wire.results import LineSample

_INTERVAL_S = 0.002
# Python code may keep the sampler waiting this long. Any longer, and samples would gather on the
# lines that release the GIL by themselves.
_SWITCH_INTERVAL_S = 0.0001


class Sampling:
    """Calls `see` with the other threads' innermost frames, and the seconds since the last call."""

    def __init__(
        self,
        see: Callable[[dict[int, FrameType], float], None],
        interval_s: Callable[[], float] = lambda: _INTERVAL_S,
    ) -> None:
        self._see, self._interval_s = see, interval_s
        self._running = False

    def start(self) -> None:
        self._running = True
        # The script can neither list a thread of this kind nor wait for it.
        _thread.start_new_thread(self._sample, ())

    def stop(self) -> None:
        self._running = False

    def _sample(self) -> None:
        last, own = clock.now(), threading.get_ident()
        while True:
            _sleep(self._interval_s())
            if not self._running:
                return
            frames, now = sys._current_frames(), clock.now()
            del frames[own]
            self._see(frames, now - last)
            frames.clear()  # They would keep the script's tensors alive.
            last = now


class LineSampler:
    def __init__(self, files: ProjectFiles) -> None:
        self._paths = ProjectPaths(files)
        self._seconds: dict[tuple[str, int], float] = defaultdict(float)
        self._sampling, self._thread = Sampling(self._see), threading.get_ident()
        self._usual_switch_interval = sys.getswitchinterval()

    def start(self) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        self._sampling.start()

    def stop(self) -> None:
        self._sampling.stop()
        sys.setswitchinterval(self._usual_switch_interval)

    def take(self) -> list[LineSample]:
        taken, self._seconds = self._seconds, defaultdict(float)
        return [
            LineSample(file, line, seconds * 1000) for (file, line), seconds in list(taken.items())
        ]

    def _see(self, frames: dict[int, FrameType], seconds: float) -> None:
        self._seconds[self._paths.running_line(frames.get(self._thread))] += seconds
