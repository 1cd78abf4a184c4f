"""Hooks on the user's lines: one that times them, and one that names them in a trace."""

from __future__ import annotations

import os
import sys
from time import perf_counter_ns
from types import FrameType
from typing import Any, Callable

import torch

from ..imports import ProjectFiles

_TIME, _HITS, _CALLS = range(3)

open_range: Callable[[str], Any] = getattr(
    torch._C._profiler, "_RecordFunctionFast", torch.autograd.profiler.record_function
)


class _Paths(dict):  # type: ignore[type-arg]
    """Project paths by code file name; None for libraries."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files

    def __missing__(self, filename: str) -> str | None:
        self[filename] = path = self._files.relative(filename)
        return path


class _LineHook:
    def __init__(self, files: ProjectFiles) -> None:
        self._paths = _Paths(files)
        self._active = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._detach)

    def _attach(self, on_call: Any, on_line: Any) -> list[FrameType]:
        """Returns the user's running frames, outermost first."""
        self._active = True
        frames = self._running_frames()
        for frame in frames:
            frame.f_trace = on_line
        sys.settrace(on_call)
        return frames

    def _detach(self) -> None:
        if self._active:
            self._active = False
            sys.settrace(None)
            for frame in self._running_frames():
                frame.f_trace = None

    def _running_frames(self) -> list[FrameType]:
        frames = []
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if self._paths[frame.f_code.co_filename] is not None:
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]


class LineTimer(_LineHook):
    """Self time by line. Far lighter than the profiler, so the proportions stay true."""

    def __init__(self, files: ProjectFiles) -> None:
        super().__init__(files)
        self._counters: dict[tuple[str, int], list[int]] = {}
        self._callers: list[list[int]] = []
        self._elsewhere = [0, 0, 0]
        self._current = self._elsewhere
        self._since = 0

    def start(self, count_running_frames: bool = True) -> None:
        frames = self._attach(self._on_call, self._on_line)
        counters = [self._counter(frame) for frame in frames if count_running_frames]
        self._callers = [self._elsewhere, *counters]
        self._current = self._callers.pop()
        self._since = perf_counter_ns()

    def stop(self) -> None:
        self._detach()

    def take(self) -> list[dict[str, Any]]:
        """The times since the last call. An empty file name stands for time outside the project."""
        self._current[_TIME] += perf_counter_ns() - self._since
        sys.settrace(None)
        samples = []
        for (filename, line), counter in [*self._counters.items(), (("<>", 0), self._elsewhere)]:
            time_ns, hits, calls = counter
            if time_ns:
                place = {"file": self._paths[filename] or "", "line": line}
                samples.append({**place, "ms": time_ns / 1e6, "hits": hits, "calls": calls})
            counter[:] = 0, 0, 0
        sys.settrace(self._on_call)
        self._since = perf_counter_ns()
        return samples

    def _counter(self, frame: FrameType) -> list[int]:
        return self._counters.setdefault((frame.f_code.co_filename, frame.f_lineno), [0, 0, 0])

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        self._current[_CALLS] += 1
        if self._paths[frame.f_code.co_filename] is None:
            return None
        self._callers.append(self._current)
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: object) -> None:
        self._current[_TIME] += perf_counter_ns() - self._since
        if event == "line":
            key = (frame.f_code.co_filename, frame.f_lineno)
            self._current = self._counters.get(key) or self._counter(frame)
            self._current[_HITS] += 1
        elif event == "return":
            self._current = self._callers.pop() if self._callers else self._elsewhere
        self._since = perf_counter_ns()


class LineRanges(_LineHook):
    """Opens a profiler range `line::<path>:<line>` while each line runs.

    Consecutive `merged` lines share one range, or a hot Python loop would flood the trace.
    """

    def __init__(self, files: ProjectFiles, merged: set[tuple[str, int]]) -> None:
        super().__init__(files)
        self._merged = merged
        self._ranges: list[Any] = []  # one for each running frame; None if it has none open
        self._in_merged: list[bool] = []

    def start(self) -> None:
        for frame in self._attach(self._on_call, self._on_line):
            self._ranges.append(None)
            self._in_merged.append(False)
            self._on_line(frame, "line", None)

    def stop(self) -> None:
        self._detach()
        while self._ranges:
            self._close()
            self._ranges.pop()

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if self._paths[frame.f_code.co_filename] is None:
            return None
        self._ranges.append(None)
        self._in_merged.append(bool(self._in_merged and self._in_merged[-1]))
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: object) -> None:
        if not self._ranges:
            return
        if event == "line":
            place = (self._paths[frame.f_code.co_filename], frame.f_lineno)
            merged = place in self._merged
            if not (merged and self._in_merged[-1]):
                self._close()
                self._in_merged[-1] = merged
                self._ranges[-1] = open_range(f"line::{place[0]}:{place[1]}")
                self._ranges[-1].__enter__()
        elif event == "return":
            self._close()
            self._ranges.pop()
            self._in_merged.pop()

    def _close(self) -> None:
        if self._ranges[-1] is not None:
            self._ranges[-1].__exit__(None, None, None)
            self._ranges[-1] = None
