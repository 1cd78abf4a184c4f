"""Names the user's lines in a trace."""

from __future__ import annotations

from types import CodeType, FrameType
from typing import Any, Callable

from ..facts.usage import MODULE_CALL, Usage
from ..frames import ProjectPaths
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles
from ..wire.place import escaped
from .tracing import open_range

# This caps lines and module calls, each of which costs tens of events and kilobytes of memory.
MAX_TRACED_CALLS = 30_000


class LineRanges(Listener):
    """Opens a range for each line and module call: `line::<path>:<line>`, `module::<name>`.

    Consecutive `merged` lines share one range, or a hot Python loop would flood the trace.
    """

    def __init__(
        self,
        files: ProjectFiles,
        usage: Usage,
        on_full: Callable[[], None],
        on_event: Callable[[FrameType, str], None],
    ) -> None:
        self._paths = ProjectPaths(files)
        self.merged: set[tuple[str, int]] = set()
        self._usage, self._on_full = usage, on_full
        self._on_event = on_event
        self._calls = 0
        self._open = open_range
        self._ranges: list[Any] = []  # Each running frame has its open range here, or None.
        self._in_merged: list[bool] = []

    def start(self, opener: Callable[[str], Any]) -> None:
        self._open = opener
        for frame in self.listen():
            self._ranges.append(None)
            self._in_merged.append(False)
            if self._paths[frame.f_code.co_filename]:
                self._enter_line(frame)
                self._on_event(frame, "line")

    def stop(self) -> None:
        self.stop_listening()
        while self._ranges:
            self._close()
            self._ranges.pop()

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if self._paths[code.co_filename] else self._usage.interest_in(code)

    def on_call(self, frame: FrameType) -> None:
        self._usage.on_call(frame)
        self._ranges.append(None)
        self._in_merged.append(bool(self._in_merged and self._in_merged[-1]))
        if frame.f_code is MODULE_CALL:
            self._calls += 1
            self._ranges[-1] = self._open(self._range_of(frame.f_locals["self"]))
            self._ranges[-1].__enter__()
            self._stop_if_full()

    def _range_of(self, module: Any) -> str:
        """Return the name of a module's range, with its class if the layer has only a number."""
        name = self._usage.name_of(module)
        is_numbered = name.rpartition(".")[2].isdecimal() and not module._modules
        kind = f"|{escaped(type(module).__name__)}" if is_numbered else ""
        return f"module::{escaped(name)}{kind}"

    def on_line(self, frame: FrameType) -> None:
        if self._ranges:
            self._on_event(frame, "line")
            self._enter_line(frame)
            self._stop_if_full()

    def on_return(self, frame: FrameType, result: Any) -> None:
        if self._ranges:
            self._on_event(frame, "return")
            self._close()
            self._ranges.pop()
            self._in_merged.pop()

    def _stop_if_full(self) -> None:
        if self._calls > MAX_TRACED_CALLS:
            self._on_full()

    def _enter_line(self, frame: FrameType) -> None:
        place = (self._paths[frame.f_code.co_filename], frame.f_lineno or 0)
        merged = place in self.merged
        if not (merged and self._in_merged[-1]):
            self._close()
            self._calls += 1
            self._in_merged[-1] = merged
            self._ranges[-1] = self._open(f"line::{escaped(place[0])}:{place[1]}")
            self._ranges[-1].__enter__()

    def _close(self) -> None:
        if self._ranges[-1] is not None:
            self._ranges[-1].__exit__(None, None, None)
            self._ranges[-1] = None
