"""Keeps the runs of one job off the GPU while one of them chooses its kernels by timing them.

The compiler and cuDNN do that in the first step. Beside other work they would choose slow kernels,
and the compile cache would keep that choice.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import time
from typing import Any, Callable

import torch

from ..hub.torch_hooks import hook, hook_cudnn_setting
from ..imports import ImportWatcher
from ..run import Run


class TuningLock:
    """Locks the job's folder, exclusively for a run that autotunes and shared for the others."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._folder: int | None = None
        self._tunes = self._is_over = False

    def install(self, imports: ImportWatcher) -> None:
        # Ranks and workers must not wait for each other.
        is_part = "RANK" in os.environ or multiprocessing.parent_process() is not None
        if len(self._run.config.job.runs) == 1 or is_part or sys.platform == "win32":
            return
        torch.cuda._lazy_call(self._first_use)
        hook_cudnn_setting("benchmark", self._set_benchmark)
        imports.after("torch._dynamo", lambda _: hook("torch._dynamo.optimize", self._compile))

    def release(self) -> None:
        """Release the lock for good, since the runs take turns from now on."""
        self._is_over = True
        self._lock()

    def _first_use(self) -> None:
        if multiprocessing.parent_process() is None:
            self._folder = os.open(os.path.dirname(self._run.folder), os.O_RDONLY)
            self._lock()

    def _set_benchmark(self, original: Callable[[bool], None], is_on: bool) -> None:
        original(is_on)
        if torch.backends.cudnn.benchmark:
            self._will_tune()

    def _compile(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._will_tune()
        return original(*args, **kwargs)

    def _will_tune(self) -> None:
        if not self._tunes:
            self._tunes = True
            self._lock()

    def _lock(self) -> None:
        if self._folder is None:
            return
        import fcntl

        wanted = fcntl.LOCK_EX if self._tunes else fcntl.LOCK_SH
        asked = time.perf_counter()
        fcntl.flock(self._folder, fcntl.LOCK_UN if self._is_over else wanted)
        self._run.started += time.perf_counter() - asked  # The wait is no part of its start-up.
