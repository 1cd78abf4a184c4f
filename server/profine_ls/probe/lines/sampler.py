"""Samples the running line from another thread.

The line timer slows dense Python code severalfold, too much to subtract reliably. Sampling is
coarse, but slows all code alike.
"""

from __future__ import annotations

import sys
import threading
import time
from collections import defaultdict

from ..imports import ProjectFiles
from ..wire.results import LineSample
from .hook import ProjectPaths

_INTERVAL_S = 0.002
# How long Python code may keep the sampler waiting. Any longer, and samples would gather on the
# lines that let go of the interpreter by themselves.
_SWITCH_INTERVAL_S = 0.0001


class LineSampler:
    def __init__(self, files: ProjectFiles) -> None:
        self._paths = ProjectPaths(files)
        self._seconds: dict[tuple[str, int], float] = defaultdict(float)
        self._running = False
        self._usual_switch_interval = sys.getswitchinterval()

    def start(self) -> None:
        self._running = True
        self._usual_switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        threading.Thread(target=self._sample, args=(threading.get_ident(),), daemon=True).start()

    def stop(self) -> None:
        self._running = False
        sys.setswitchinterval(self._usual_switch_interval)

    def take(self) -> list[LineSample]:
        taken, self._seconds = self._seconds, defaultdict(float)
        return [
            LineSample(file, line, seconds * 1000) for (file, line), seconds in list(taken.items())
        ]

    def _sample(self, thread: int) -> None:
        last = time.perf_counter()
        while self._running:
            time.sleep(_INTERVAL_S)
            place, now = self._running_line(thread), time.perf_counter()
            self._seconds[place] += now - last
            last = now

    def _running_line(self, thread: int) -> tuple[str, int]:
        frame = sys._current_frames().get(thread)
        while frame is not None:
            path = self._paths[frame.f_code.co_filename]
            if path is not None:
                return path, frame.f_lineno or 0
            frame = frame.f_back
        return "", 0
