"""Finds what keeps host memory from one epoch to the next, such as figures that stay open."""

from __future__ import annotations

import os
from types import CodeType, FrameType
from typing import Any

from ..frames import ProjectPaths
from ..host.resources import memory_of
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles
from ..wire.training import HostGrowth
from .growth import GrowingContainers

_LEAST_BYTES = 1_000_000


class EpochGrowth(Listener):
    """Once an epoch has added memory, the next shows which containers grow, and a third where."""

    def __init__(self, files: ProjectFiles) -> None:
        self.found: list[HostGrowth] = []
        self._containers, self._paths = GrowingContainers(files), ProjectPaths(files)
        self._sizes: list[int] = []
        self._first_look: int | None = None  # This many epochs had ended by then.

    @property
    def is_looking(self) -> bool:
        return self._first_look is not None and len(self._sizes) < self._first_look + 2

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if self._paths[code.co_filename] else None

    def on_line(self, frame: FrameType) -> None:
        self._containers.see(frame, "line")

    def on_return(self, frame: FrameType, result: Any) -> None:
        self._containers.see(frame, "return")

    def epoch_ended(self) -> None:
        if (memory := memory_of(os.getpid())) is None:
            return
        self._sizes.append(memory.anonymous)
        ends = len(self._sizes)
        if self._first_look is None:
            if ends > 1 and self._sizes[-1] - self._sizes[-2] >= _LEAST_BYTES:
                self._first_look = ends
                self._containers.note_lengths(ends)
        elif ends == self._first_look + 1:
            self._containers.find(ends)
            self.listen()
        elif ends == self._first_look + 2:
            self.stop_listening()
            kept = max(self._containers.take(), key=lambda c: c.host_bytes_per_step, default=None)
            if kept and (size := kept.host_bytes_per_step) >= _LEAST_BYTES:
                self.found.append(
                    HostGrowth(kept.file, kept.line, size, "epoch", "kept", kept.holder)
                )
