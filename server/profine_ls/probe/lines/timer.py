"""Measures each line's self time. It is far lighter than the profiler, so proportions hold."""

from __future__ import annotations

from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

from ..frames import ProjectPaths
from ..hub.tracing import Interest, Listener, backend
from ..imports import ProjectFiles
from ..wire.results import LineSample, LineTotal


def add_sample(totals: dict[tuple[str, int], LineSample], sample: LineSample) -> None:
    total = totals.setdefault((sample.file, sample.line), sample)
    if total is not sample:
        total.ms += sample.ms
        total.hits += sample.hits
        total.calls += sample.calls


class _Counter:
    __slots__ = ("caller", "calls", "function", "hits", "place", "time", "total_hits", "total_time")

    def __init__(self, place: tuple[str, int], function: str, caller: _Counter | None) -> None:
        self.place, self.function, self.caller = place, function, caller
        self.time = self.hits = self.calls = 0  # These are reset by each `take`.
        self.total_time = self.total_hits = 0


class LineTimer(Listener):
    def __init__(self, files: ProjectFiles) -> None:
        self._paths = ProjectPaths(files)
        self._counters: dict[tuple[str, int, str], _Counter] = {}
        self._callers: list[_Counter] = []
        self._elsewhere = _Counter(("", 0), "", None)
        self._current = self._elsewhere
        self._since = self._unwanted_calls = 0
        # This is the time in the user's functions that each line called.
        self._below: dict[_Counter, int] = {}
        self._entered: list[int] = []

    def start(self, count_running_frames: bool = True) -> None:
        self._callers = [self._elsewhere]
        for frame in self.listen():
            if count_running_frames:
                self._callers.append(self._counter(frame))
        self._current = self._callers.pop()
        self._resume()

    def take(self) -> list[LineSample]:
        """Return the times since the last call. An empty file name means outside the project."""
        now = self._charge_current_line()
        for caller, entered in dict(zip(self._callers[::-1], self._entered[::-1])).items():
            caller.total_time += now - entered
        samples: dict[tuple[str, int], LineSample] = {}
        for counter in (*self._counters.values(), self._elsewhere):
            if counter.time:
                add_sample(samples, self._sample_of(counter))
            counter.total_time += counter.time + self._below.get(counter, 0)
            counter.total_hits += counter.hits
            counter.time = counter.hits = counter.calls = 0
        self._below.clear()
        self._resume()
        return list(samples.values())

    def totals(self) -> list[LineTotal]:
        """Return each line's total so far, including the user's functions that it called."""
        return [
            LineTotal(
                *counter.place, counter.function, counter.total_hits, counter.total_time / 1e6
            )
            for counter in self._counters.values()
        ]

    def _sample_of(self, counter: _Counter) -> LineSample:
        callee_ms, caller = self._below.get(counter, 0) / 1e6, counter.caller
        amounts = counter.time / 1e6, counter.hits, counter.calls, callee_ms
        return LineSample(*counter.place, *amounts, caller.place if caller else None)

    def _counter(self, frame: FrameType) -> _Counter:
        code, line = frame.f_code, frame.f_lineno or 0
        caller = self._callers[-1] if self._callers else None
        new = _Counter((self._paths[code.co_filename], line), code.co_name, caller)
        return self._counters.setdefault((code.co_filename, line, code.co_name), new)

    def _resume(self) -> None:
        self._unwanted_calls, self._since = backend.unwanted_calls, perf_counter_ns()
        self._entered = [self._since] * len(self._callers)

    def _charge_current_line(self) -> int:
        now, calls = perf_counter_ns(), backend.unwanted_calls
        self._current.time += now - self._since
        self._current.calls += calls - self._unwanted_calls
        self._unwanted_calls = calls
        return now

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if self._paths[code.co_filename] else None

    def on_call(self, frame: FrameType) -> None:
        self._current.calls += 1
        self._callers.append(self._current)
        self._entered.append(perf_counter_ns())

    def on_line(self, frame: FrameType) -> None:
        self._charge_current_line()
        code = frame.f_code
        key = (code.co_filename, frame.f_lineno, code.co_name)
        self._current = self._counters.get(key) or self._counter(frame)
        self._current.hits += 1
        self._since = perf_counter_ns()

    def on_return(self, frame: FrameType, result: Any) -> None:
        now = self._charge_current_line()
        if self._callers:
            caller, entered = self._callers.pop(), self._entered.pop()
            # A generator that resumes in `yield from` runs no line, and the caller has paid.
            if self._current is not caller:
                self._below[caller] = self._below.get(caller, 0) + now - entered
            self._current = caller
        self._since = perf_counter_ns()
