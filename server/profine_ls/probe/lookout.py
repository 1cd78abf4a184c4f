"""Reports where a process is once its steps have stopped, from a thread of its own."""

from __future__ import annotations

import os
import threading
import time
from types import FrameType
from typing import Any, Callable

import torch

from .frames import PROBE_FOLDER, ProjectPaths, frames_from
from .hub.patching import Function
from .hub.torch_hooks import hook
from .imports import ProjectFiles
from .lines.activity import activity_of
from .lines.sampler import Sampling
from .wire.events import Position
from .wire.stalls import IN_THE_LOADER, REPORT_EVERY_S, WORKER_LOOP

# These count looks and not seconds, since a run may have been frozen between two looks.
_QUIET_LOOKS, _STUCK_LOOKS, _STUCK_FACTOR = 2, 6, 3
_IDLE_PART_OF_A_CORE = 0.05
_RUN_FILE = os.path.join(PROBE_FOLDER, "run.py")


class Lookout:
    def __init__(
        self, files: ProjectFiles, steps: Callable[[], int], report: Callable[[Position], None]
    ) -> None:
        self._paths, self._steps, self._report = ProjectPaths(files), steps, report
        self._pid = self._thread = self._last_steps = 0
        self._worker: int | None = None
        self._quiet = self._still = self._longest_step = 0
        self._stack: object = None
        self._used_s = 0.0  # The process had computed this long when its stack last changed.

    def start(self) -> None:
        """Look out in this process, and in each loader worker that it forks or that it is."""
        hook("torch.utils.data._utils.fetch._BaseDatasetFetcher.__init__", self._begin_fetching)
        self._start_thread()

    def _begin_fetching(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if (info := torch.utils.data.get_worker_info()) is not None:
            self._worker = info.id
            self._start_thread()
        return original(*args, **kwargs)

    def _start_thread(self) -> None:
        if self._pid != os.getpid():
            self._pid, self._thread = os.getpid(), threading.main_thread().ident or 0
            Sampling(self._look, lambda: REPORT_EVERY_S).start()

    def _look(self, frames: dict[int, FrameType], _: float) -> None:
        if (steps := self._steps()) != self._last_steps:
            if self._last_steps:
                self._longest_step = max(self._longest_step, self._quiet)
            self._last_steps, self._quiet, self._stack = steps, 0, None
            return
        self._quiet += 1
        stack = _own_part(frames.get(self._thread))
        places = [(id(frame.f_code), frame.f_lasti) for frame in stack]
        if places != self._stack:
            self._stack, self._still, self._used_s = places, 0, time.process_time()
        self._still += 1
        if self._quiet >= _QUIET_LOOKS and (position := self._position(stack, steps)):
            self._report(position)

    def _position(self, stack: list[FrameType], steps: int) -> Position | None:
        own = next((frame for frame in stack if self._paths[frame.f_code.co_filename]), None)
        waits_in = _waits_in(stack, self._paths) if stack and self._worker is None else None
        is_ours = any(f.f_code.co_filename == _RUN_FILE or _is_measuring(f) for f in stack)
        is_stuck = self._still > max(_STUCK_LOOKS, _STUCK_FACTOR * self._longest_step)
        if own is None or (is_ours and waits_in is None) or not (self._worker is None or is_stuck):
            return None
        is_idle = time.process_time() - self._used_s < _IDLE_PART_OF_A_CORE * self._still
        file, line = self._paths.running_line(own)
        return Position(_rank(), self._worker, steps, file, line, waits_in, is_stuck, is_idle)


def _own_part(innermost: FrameType | None) -> list[FrameType]:
    """Return the stack, without the frames that a forked worker has kept from its parent."""
    stack = list(frames_from(innermost))
    names = [frame.f_code.co_name for frame in stack]
    return stack[: names.index(WORKER_LOOP)] if WORKER_LOOP in names else stack


def _waits_in(stack: list[FrameType], paths: ProjectPaths) -> str | None:
    if paths[stack[0].f_code.co_filename]:
        return None
    if stack[0].f_code.co_filename.endswith("distributed_c10d.py"):
        return stack[0].f_code.co_name
    kind = activity_of(stack[0], paths).kind
    return "backward" if kind == "backward" else IN_THE_LOADER if kind == "loading" else None


def _is_measuring(frame: FrameType) -> bool:
    return frame.f_code.co_name == "end_step" and frame.f_code.co_filename.startswith(PROBE_FOLDER)


def _rank() -> int | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else None
