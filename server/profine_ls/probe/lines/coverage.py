"""Notes which of the project's lines run, in every process and thread."""

from __future__ import annotations

import contextlib
import dis
import gc
import json
import threading
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ..imports import ProjectFiles
from ..run import Run
from .hook import LineHook
from .named_loop import NamedLoop


class Coverage(LineHook):
    def __init__(self, run: Run, files: ProjectFiles, loop: NamedLoop | None) -> None:
        super().__init__(files)
        self._run, self._loop = run, loop
        self._unseen: dict[CodeType, set[int]] = {}

    def start(self) -> None:
        threading.settrace(self._on_call)
        for frame in self._attach(self._on_call, self._on_line):
            # What led up to the import of torch.
            for line in sorted(self._unseen_in(frame.f_code)):
                if line <= frame.f_lineno:
                    self._note(frame.f_code, line)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Garbage collection slows such an import too, and nothing is timed here."""
        thresholds = gc.get_threshold()
        gc.set_threshold(0)
        try:
            with super().paused():
                yield
        finally:
            gc.set_threshold(*thresholds)

    def _detach(self) -> None:
        """A forked loader worker goes on noting lines."""

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        is_wanted = self._paths[code.co_filename] and (self._loop or self._unseen_in(code))
        return self._on_line if is_wanted else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> None:
        if event != "line":
            return
        unseen = self._unseen_in(frame.f_code)
        if frame.f_lineno in unseen:
            self._note(frame.f_code, frame.f_lineno)
        if self._loop is not None:
            self._loop.see(frame)
        elif not unseen:
            frame.f_trace_lines = False

    def _unseen_in(self, code: CodeType) -> set[int]:
        if code not in self._unseen:
            lines = {line for _, line in dis.findlinestarts(code) if line}
            is_header = len(lines) > 1 and not code.co_name.startswith("<")
            self._unseen[code] = lines - {code.co_firstlineno} if is_header else lines
        return self._unseen[code]

    def _note(self, code: CodeType, line: int) -> None:
        # At once, because workers are killed without warning.
        self._unseen[code].discard(line)
        self._run.append("lines", json.dumps([self._paths[code.co_filename], line]))
