"""Samples the lines that run before the first step."""

from __future__ import annotations

import threading
from collections import defaultdict
from types import FrameType

from ..frames import ProjectPaths, frames_from
from ..imports import ProjectFiles
from ..wire.stalls import WORKER_LOOP
from ..wire.training import Work, WorkKind
from .activity import activity_of
from .sampler import Sampling

# A launcher never takes a step, so the samples thin out as time passes.
_INTERVAL_S, _PART_OF_THE_TIME, _LONGEST_INTERVAL_S = 0.01, 0.002, 0.5


class StartUp:
    def __init__(self, files: ProjectFiles) -> None:
        self._paths, self._thread = ProjectPaths(files), threading.get_ident()
        self._seconds: dict[tuple[tuple[str, int], WorkKind], float] = defaultdict(float)
        self._interval_s, self._elapsed_s = _INTERVAL_S, 0.0
        self._sampling = Sampling(self._see, lambda: self._interval_s)
        self._sampling.start()

    def stop(self) -> list[Work]:
        self._sampling.stop()
        seen = list(self._seconds.items())
        return [Work(*place, kind, seconds * 1000) for (place, kind), seconds in seen]

    def _see(self, frames: dict[int, FrameType], seconds: float) -> None:
        place, kind, *_ = activity_of(frames.get(self._thread), self._paths)
        work: WorkKind = kind if kind == "imports" or kind == "compiling" else "other"
        self._seconds[place, work] += seconds
        self._elapsed_s += seconds
        wanted_s = _PART_OF_THE_TIME * self._elapsed_s
        self._interval_s = min(max(_INTERVAL_S, wanted_s), _LONGEST_INTERVAL_S)
        if any(f.f_code.co_name == WORKER_LOOP for f in frames_from(frames.get(self._thread))):
            self._sampling.stop()
