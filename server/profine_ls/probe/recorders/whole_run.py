"""Profiles a script from its first line to its last. It needs neither steps nor torch."""

from __future__ import annotations

import atexit
import os
import platform
import sys
import time

from ..hub import tracing
from ..imports import ImportWatcher, ProjectFiles
from ..lines import backward
from ..lines.timer import LineTimer
from ..profilers.actions import LIGHTNING, RANGES, Actions
from ..profilers.calls import CallCounter
from ..run import Run
from ..wire.jobs import Profiler
from ..wire.results import ActionTotals, Environment, FunctionTotals, WholeRunResult


class WholeRun:
    """Runs at most one profiler, so that none is timed by another."""

    def __init__(self, run: Run, files: ProjectFiles, profiler: Profiler | None) -> None:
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
            imports.around_libraries = tracing.backend.paused
            self._timer.start()
        elif self._profiler == "functions":
            self._calls.start()
        if self._profiler is not None:
            imports.after("torch", lambda _: backward.keep_on_this_thread())
        self._started = time.perf_counter()

    def _end(self) -> None:
        ms = (time.perf_counter() - self._started) * 1000
        self._calls.stop()
        if self._pid != os.getpid():
            return
        result = WholeRunResult(ms=ms)
        if self._profiler == "lines":
            result.line_steps, result.line_totals = [self._timer.take()], self._timer.totals()
            self._timer.stop_listening()
        elif self._profiler == "actions":
            result.actions = ActionTotals(None, ms, self._actions.take())
        elif (functions := self._calls.take()) is not None:
            result.functions = FunctionTotals(None, ms, functions)
        # A launcher and its helpers have the probe too, and import nothing of the project.
        result.imported = self._files.imported()
        if result.imported or result.line_totals or self._is_the_script():
            rank = os.environ.get("RANK", "")
            result.rank, result.environment = int(rank) if rank.isdecimal() else 0, _environment()
            self._run.save("whole", result)

    def _is_the_script(self) -> bool:
        return os.path.isfile(sys.argv[0]) and self._files.relative(sys.argv[0]) is not None


def _environment() -> Environment:
    torch = sys.modules.get("torch")
    on_gpu = hasattr(torch, "cuda") and torch is not None and torch.cuda.is_initialized()
    return Environment(
        python=platform.python_version(),
        torch=None if torch is None else str(getattr(torch, "__version__", "")),
        device="xla" if "torch_xla" in sys.modules else "cuda" if on_gpu else "cpu",
    )
