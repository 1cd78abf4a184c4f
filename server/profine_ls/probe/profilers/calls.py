"""Calls and times by function, from cProfile."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from ..imports import ProjectFiles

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

    def take(self) -> list[dict[str, Any]] | None:
        if self._profiler is None:
            return None
        self.stop()
        entries, self._profiler = self._profiler.getstats(), None
        numbers = {id(entry.code): number for number, entry in enumerate(entries)}
        return [
            {
                **self._place(entry.code),
                **_amounts(entry),
                "callees": {
                    numbers[id(call.code)]: _amounts(call)
                    for call in entry.calls or ()
                    if id(call.code) in numbers
                },
            }
            for entry in entries
        ]

    def _place(self, code: Any) -> dict[str, Any]:
        if isinstance(code, str):
            return {"origin": "builtin", "file": "~", "line": 0, "name": code}
        place = {"line": code.co_firstlineno, "name": code.co_name}
        if code.co_filename.startswith(_PROBE):
            return {
                "origin": "probe",
                "file": f"<profine>/{code.co_filename[len(_PROBE) :]}",
                **place,
            }
        own = self._files.relative(code.co_filename)
        return {"origin": "project" if own else "library", "file": own or code.co_filename, **place}


def _amounts(entry: Any) -> dict[str, Any]:
    return {
        "calls": entry.callcount,
        "recursive_calls": entry.reccallcount,
        "own_ms": entry.inlinetime * 1000,
        "cumulative_ms": entry.totaltime * 1000,
    }
