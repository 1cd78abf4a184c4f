"""Counts and times the calls of each function, with cProfile."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from ..imports import ProjectFiles
from ..wire.results import CallTotal, FunctionTotal

try:
    # cProfile itself imports `profile`, which is also a common name for a file of the user's.
    from _lsprof import Profiler
except ImportError:
    Profiler = None  # type: ignore[assignment,misc]

_PROBE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")


class CallCounter:
    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._profiler: Any = None

    def start(self) -> None:
        # From Python 3.12 on, it refuses to run beside one of the script's own.
        with contextlib.suppress(TypeError, ValueError):
            profiler = Profiler()
            profiler.enable()
            self._profiler = profiler
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=self.stop)

    def stop(self) -> None:
        if self._profiler is not None:
            self._profiler.disable()

    def take(self) -> list[FunctionTotal] | None:
        if self._profiler is None:
            return None
        self.stop()
        entries, self._profiler = self._profiler.getstats(), None
        numbers = {id(entry.code): number for number, entry in enumerate(entries)}
        return [self._total(entry, numbers) for entry in entries]

    def _total(self, entry: Any, numbers: dict[int, int]) -> FunctionTotal:
        calls = (call for call in entry.calls or () if id(call.code) in numbers)
        callees = {numbers[id(call.code)]: CallTotal(*_amounts(call)) for call in calls}
        amounts, code = _amounts(entry), entry.code
        if isinstance(code, str):
            return FunctionTotal(*amounts, "~", 0, "builtin", code, callees)
        line, name = code.co_firstlineno, code.co_name
        if code.co_filename.startswith(_PROBE):
            file = f"<profine>/{code.co_filename[len(_PROBE) :]}"
            return FunctionTotal(*amounts, file, line, "probe", name, callees)
        if own := self._files.relative(code.co_filename):
            return FunctionTotal(*amounts, own, line, "project", name, callees)
        return FunctionTotal(*amounts, code.co_filename, line, "library", name, callees)


def _amounts(entry: Any) -> tuple[int, int, float, float]:
    return entry.callcount, entry.reccallcount, entry.inlinetime * 1000, entry.totaltime * 1000
