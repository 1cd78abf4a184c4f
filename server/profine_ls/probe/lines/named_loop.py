"""Counts the iterations of a loop that the user named."""

from __future__ import annotations

from types import CodeType, FrameType
from typing import Callable

from ..frames import ProjectPaths
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles
from ..wire.jobs import LoopLines


class NamedLoop(Listener):
    def __init__(self, files: ProjectFiles, loop: LoopLines, on_repeat: Callable[[], None]) -> None:
        self._paths, self._loop, self._on_repeat = ProjectPaths(files), loop, on_repeat
        self._ran_body = False

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if self._paths[code.co_filename] == self._loop.file else None

    def on_line(self, frame: FrameType) -> None:
        if self._loop.body_start <= frame.f_lineno <= self._loop.body_end:
            self._ran_body = True
        elif frame.f_lineno == self._loop.line and self._ran_body:
            self._ran_body = False
            self._on_repeat()
