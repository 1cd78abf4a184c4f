"""Counts the iterations of a loop that the user named."""

from __future__ import annotations

from types import FrameType
from typing import Any, Callable

from ..imports import ProjectFiles
from ..wire.jobs import LoopLines
from .hook import LineHook


class NamedLoop(LineHook):
    """Only one hook can be attached at a time, so the others pass their lines on to this one."""

    def __init__(self, files: ProjectFiles, loop: LoopLines) -> None:
        super().__init__(files)
        self.on_repeat: Callable[[], None] = lambda: None
        self.name = str(loop)
        self._file, self._header = loop.file, loop.line
        self._body = range(loop.body_start, loop.body_end + 1)
        self._ran_body = False

    def start(self) -> None:
        self._attach(self._on_call, self._on_line)

    def see(self, frame: FrameType) -> None:
        line = frame.f_lineno
        if self._paths[frame.f_code.co_filename] != self._file:
            return
        if line in self._body:
            self._ran_body = True
        elif line == self._header and self._ran_body:
            self._ran_body = False
            self.on_repeat()

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        return self._on_line if self._paths[frame.f_code.co_filename] == self._file else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> None:
        if event == "line":
            self.see(frame)
