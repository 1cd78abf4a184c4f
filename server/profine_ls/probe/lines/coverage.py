"""Notes which of the project's lines run, in every process and thread."""

from __future__ import annotations

import contextlib
import dis
import gc
import json
from collections.abc import Iterator
from types import CodeType, FrameType

from ..frames import ProjectPaths
from ..hub import tracing
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles
from ..run import Run


class Coverage(Listener):
    hears_everywhere = True

    def __init__(self, run: Run, files: ProjectFiles) -> None:
        self._run, self._paths = run, ProjectPaths(files)
        self._unseen: dict[tuple[str, CodeType], set[int]] = {}

    def start(self) -> None:
        for frame in self.listen():
            # These lines led up to the import of torch.
            for line in sorted(self._unseen_in(frame.f_code)):
                if line <= frame.f_lineno:
                    self._note(frame.f_code, line)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Pause tracing and garbage collection, both of which slow a large import."""
        thresholds = gc.get_threshold()
        gc.set_threshold(0)
        try:
            with tracing.backend.paused():
                yield
        finally:
            gc.set_threshold(*thresholds)

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if self._paths[code.co_filename] and self._unseen_in(code) else None

    def on_line(self, frame: FrameType) -> None:
        if frame.f_lineno in self._unseen_in(frame.f_code):
            self._note(frame.f_code, frame.f_lineno)

    def _unseen_in(self, code: CodeType) -> set[int]:
        key = code.co_filename, code  # Identical functions in two files compare equal.
        if key not in self._unseen:
            lines = {line for _, line in dis.findlinestarts(code) if line}
            is_header = len(lines) > 1 and not code.co_name.startswith("<")
            self._unseen[key] = lines - {code.co_firstlineno} if is_header else lines
        return self._unseen[key]

    def _note(self, code: CodeType, line: int) -> None:
        # It is written at once, because workers are killed without warning.
        self._run.append("lines", json.dumps([self._paths[code.co_filename], line]))
        self._unseen_in(code).discard(line)
        if not self._unseen_in(code):
            tracing.reconsider(code)
