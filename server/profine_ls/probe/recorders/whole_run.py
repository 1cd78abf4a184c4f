"""Profiles a script from its first line to its last. It needs neither steps nor torch."""

from __future__ import annotations

import atexit
import os
import platform
import sys
import time
from typing import Any

from ..imports import ImportWatcher, ProjectFiles
from ..lines.timer import LineTimer
from ..profilers.actions import LIGHTNING, RANGES, Actions
from ..profilers.calls import CallCounter
from ..run import Run


class WholeRun:
    """One profiler a run, so that none is timed by another. Without any, the time is clean."""

    def __init__(self, run: Run, files: ProjectFiles, profiler: str | None) -> None:
        self._run, self._files, self._profiler = run, files, profiler
        self._timer, self._actions, self._calls = LineTimer(files), Actions(), CallCounter(files)
        self._pid, self._started = os.getpid(), 0.0

    def start(self, imports: ImportWatcher) -> None:
        atexit.register(self._end)
        if self._profiler == "actions":
            imports.after(RANGES, self._actions.watch_ranges)
            for name in LIGHTNING:
                imports.after(name, self._actions.watch_hooks)
        elif self._profiler == "lines":
            imports.around_libraries = self._timer.paused
            self._timer.start()
        elif self._profiler == "functions":
            self._calls.start()
        self._started = time.perf_counter()

    def _end(self) -> None:
        ms = (time.perf_counter() - self._started) * 1000
        self._calls.stop()
        if self._pid != os.getpid():
            return
        result: dict[str, Any] = {}
        if self._profiler == "lines":
            result.update(line_steps=[self._timer.take()], line_totals=self._timer.totals())
            self._timer.stop()
        elif self._profiler is not None:
            rows = (self._actions if self._profiler == "actions" else self._calls).take()
            if rows is not None:
                result[self._profiler] = {"steps": None, "ms": ms, "rows": rows}
        # A launcher and its helpers have the probe too, and import nothing of the project.
        imported = self._files.imported()
        if imported or result.get("line_totals") or self._is_the_script():
            rank = os.environ.get("RANK", "")
            result.update(ms=ms, rank=int(rank) if rank.isdecimal() else 0, imported=imported)
            self._run.save("whole", {**result, **_machine()})

    def _is_the_script(self) -> bool:
        return os.path.isfile(sys.argv[0]) and self._files.relative(sys.argv[0]) is not None


def _machine() -> dict[str, Any]:
    torch = sys.modules.get("torch")
    on_gpu = hasattr(torch, "cuda") and torch is not None and torch.cuda.is_initialized()
    environment = {
        "python": platform.python_version(),
        "torch": torch and str(getattr(torch, "__version__", "")),
        "device": "xla" if "torch_xla" in sys.modules else "cuda" if on_gpu else "cpu",
    }
    return {"environment": environment}
