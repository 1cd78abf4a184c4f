"""Times the lines of the threads and pools that training waits for, other than loader workers."""

from __future__ import annotations

import multiprocessing
import os
import threading
import time
from collections import defaultdict
from types import FrameType
from typing import Any, Callable

from ..frames import ProjectPaths, frames_from
from ..hub.patching import Function, wrap
from ..imports import ProjectFiles
from ..lines.sampler import Sampling
from ..queries import current_rank
from ..run import Run
from ..wire.training import HelperLines, LineTime, Wait
from .workers import START_FLAG, STOP_FLAG

Seconds = dict[tuple[str, int], float]

_POLL_S, _SAVE_EVERY_S = 0.05, 0.1
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def _standard_files(*names: str) -> frozenset[str]:
    return frozenset(os.path.join(_STANDARD_LIBRARY, *name.split("/")) for name in names)


# A thread whose innermost frame is in one of these is waiting for another.
_WAITING = _standard_files(
    "threading.py",
    "queue.py",
    "selectors.py",
    "multiprocessing/connection.py",
    "multiprocessing/queues.py",
    "multiprocessing/synchronize.py",
    "multiprocessing/popen_fork.py",
)
_POOLS = _standard_files("concurrent/futures/thread.py", "multiprocessing/pool.py")
_LOADER = os.path.join("torch", "utils", "data", "dataloader.py")


class Helpers:
    def __init__(self, run: Run, files: ProjectFiles, trains: Callable[[], bool]) -> None:
        """Take `trains`, which says whether this process has taken a step."""
        self._run, self._paths, self._trains = run, ProjectPaths(files), trains
        self._has_helpers = False
        self._sampling = Sampling(self._see)
        self._trainer = 0
        self._running: Seconds = defaultdict(float)
        self._waiting: Seconds = defaultdict(float)
        self._by_thread: dict[int, Seconds] = defaultdict(lambda: defaultdict(float))
        self._hands_over: set[int] = set()
        self._undo: Callable[[], None] = lambda: None

    def install(self) -> None:
        self._has_helpers = threading.active_count() > 1
        process = multiprocessing.process.BaseProcess
        wrap(threading.Thread, "start", self._start_helper)
        wrap(process, "start", self._start_helper)
        wrap(process, "run", self._run_process)

    def start(self) -> None:
        if self._has_helpers:
            self._trainer = threading.get_ident()
            self._undo = wrap(threading.Condition, "notify", self._notify)
            self._sampling.start()

    def stop(self) -> tuple[list[Wait], list[LineTime]]:
        """Stop sampling, and return where training waited and the line times of its helpers.

        A live thread that hands nothing over, such as a monitor, is left out.
        """
        self._sampling.stop()
        self._undo()
        alive = {thread.ident for thread in threading.enumerate()}
        lines = [
            LineTime(*place, seconds * 1000)
            for thread, times in list(self._by_thread.items())
            if thread in self._hands_over or thread not in alive
            for place, seconds in list(times.items())
        ]
        waiting = list(self._waiting.items())
        return [Wait(*place, seconds / self._running[place]) for place, seconds in waiting], lines

    def feeding_threads(self) -> set[int]:
        """Return the live threads that ran the project's lines and handed something over."""
        alive = {thread.ident for thread in threading.enumerate()}
        return {thread for thread in self._hands_over & self._by_thread.keys() if thread in alive}

    def _start_helper(self, original: Function, helper: Any) -> Any:
        target = getattr(helper, "_target", None)
        if not str(getattr(target, "__module__", "")).startswith(
            ("torch.", __name__.partition(".")[0])
        ):
            self._has_helpers = True
        return original(helper)

    def _notify(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        self._hands_over.add(threading.get_ident())
        return original(*args, **kwargs)

    def _see(self, frames: dict[int, FrameType], seconds: float) -> None:
        for thread, frame in frames.items():
            place, is_waiting = self._paths.running_line(frame), _is_waiting(frame)
            if not place[0]:
                continue
            files = [caller.f_code.co_filename for caller in frames_from(frame)]
            if thread == self._trainer:
                self._running[place] += seconds
                if is_waiting and not any(file.endswith(_LOADER) for file in files):
                    self._waiting[place] += seconds
            elif not is_waiting:
                self._by_thread[thread][place] += seconds
                if not _POOLS.isdisjoint(files):
                    self._hands_over.add(thread)

    def _run_process(self, original: Function, process: Any) -> Any:
        # Loader workers and ranks are started by torch.
        if not str(getattr(process._target, "__module__", "")).startswith("torch."):
            watcher = _ProcessWatcher(self._run, self._paths, self._trains)
            threading.Thread(target=watcher.watch, daemon=True).start()
        return original(process)


class _ProcessWatcher:
    def __init__(self, run: Run, paths: ProjectPaths, trains: Callable[[], bool]) -> None:
        self._run, self._paths, self._trains = run, paths, trains
        self._thread = threading.get_ident()
        self._seconds: Seconds = defaultdict(float)

    def watch(self) -> None:
        while not self._run.has_flag(START_FLAG):
            time.sleep(_POLL_S)
        if self._trains():
            return
        sampling = Sampling(self._see)
        sampling.start()
        while not self._run.has_flag(STOP_FLAG):
            time.sleep(_SAVE_EVERY_S)
            lines = [LineTime(*place, s * 1000) for place, s in list(self._seconds.items())]
            self._run.save("helper", HelperLines(current_rank()[0], lines))
        sampling.stop()

    def _see(self, frames: dict[int, FrameType], seconds: float) -> None:
        innermost = frames.get(self._thread)
        if innermost is None or _is_waiting(innermost):
            return
        for frame in frames_from(innermost):
            # A forked process still has the training process's frames below its own.
            if frame.f_code is Helpers._run_process.__code__:
                return
            if (path := self._paths[frame.f_code.co_filename]) is not None:
                self._seconds[path, frame.f_lineno or 0] += seconds
                return


def _is_waiting(frame: FrameType) -> bool:
    return frame.f_code.co_filename in _WAITING
