"""Measures a target in one runtime, at each batch size in turn."""

from __future__ import annotations

import statistics
import time
import traceback
from typing import Any, NoReturn

from ..devices.choice import device_of
from ..recorders.base import Recorder, environment_of
from ..recorders.stopping import Windows, doubling, is_saturated, would_not_fit
from ..targets.built import RunnableTarget
from ..targets.problems import Problem, cause_of
from ..wire.codec import encode
from ..wire.events import Finished, Reached, SweptSoFar
from ..wire.results import OutputCheck, SweepEnding, SweepPoint, SweepResult
from . import outputs, runtimes
from .memory import PeakMemory, has_run_out

_USABLE_PART_OF_TIMEOUT = 0.9
# The target itself may refuse a small batch, as batch normalization does.
_MAX_FAILURES = 2


class BatchSweep:
    def __init__(self, target: RunnableTarget, recorder: Recorder) -> None:
        self._target, self._run, self._plan = target, recorder.run, recorder.plan
        self._built = encode(target.summary())
        self._runtime: str = self._plan.runtime
        self._device = device_of(target.device_tensor())
        self._memory = PeakMemory(self._device.device, self._runtime in runtimes.OWN_ALLOCATORS)
        usable_s = _USABLE_PART_OF_TIMEOUT * self._run.config.job.timeout_s
        self._deadline = self._run.started + usable_s
        self._points: list[SweepPoint] = []

    def run(self) -> NoReturn:
        self._run.emit(Reached("stepping", ranks=1))
        try:
            runtimes.require(self._runtime, self._target)
            ending = self._grow()
        except Problem as problem:
            self._points.append(SweepPoint(None, str(problem)))
            ending = "failed"
        self._save(ending=ending)
        self._run.stop(Finished())

    def _grow(self) -> SweepEnding:
        given = self._plan.batch_sizes
        if given is None and self._target.batch is None:
            given = [None]
        failures = 0
        for size in given or doubling(self._plan.max_batch_size):
            self._save(attempting=size)  # This size may kill the process.
            started = time.perf_counter()
            try:
                self._points.append(self._measure(size))
            except Exception as error:
                traceback.print_exc()
                cause = str(error) if isinstance(error, Problem) else cause_of(error)
                is_full = has_run_out(error)
                self._points.append(SweepPoint(size, "Out of memory." if is_full else cause))
                failures += 1
                if is_full or failures >= _MAX_FAILURES or self._eager_works():
                    return "memory" if is_full else "failed"
                continue
            if given is None and (ending := self._why_stop(time.perf_counter() - started)):
                return ending
        return "limit" if given is None else "given"

    def _eager_works(self) -> bool:
        """Return whether eager mode works. If so, the runtime is at fault at any batch size."""
        try:
            self._target.step()
        except Exception:
            return False
        return True

    def _why_stop(self, last_s: float) -> SweepEnding | None:
        points = [point for point in self._points if point.error is None]
        rates = [(point.batch or 1) / statistics.fmean(point.latencies_ms) for point in points]
        peaks = [point.peak_memory_bytes for point in points if point.peak_memory_bytes]
        if points[-1].batch == self._plan.max_batch_size:
            return "limit"
        if is_saturated(rates, self._plan.rules):
            return "saturated"
        if would_not_fit(peaks, self._memory.available()):
            return "memory"
        return "time" if time.perf_counter() + 2 * last_s > self._deadline else None

    def _measure(self, size: int | None) -> SweepPoint:
        phase = f"batch {size}" if size else "measuring"
        self._run.report_progress(phase, 0)
        target, rules = self._target, self._plan.rules
        self._memory.reset()
        target.use_batch(size)
        started = time.perf_counter()
        function = runtimes.convert(self._runtime, target)
        for _ in range(self._plan.warmup):
            self._time(function)
        prepare_s = time.perf_counter() - started
        self._memory.reset()
        windows = Windows(rules)
        while not windows.is_done and (not windows.count or time.perf_counter() < self._deadline):
            windows.add([self._time(function) for _ in range(rules.window_size)])
            self._run.report_progress(phase, windows.count * rules.window_size)
        replays_graphs = self._runtime in ("compile-reduce-overhead", "compile-max-autotune")
        return SweepPoint(
            size,
            latencies_ms=windows.latencies,
            windows=windows.count,
            stable=windows.is_stable,
            peak_memory_bytes=self._memory.read(replays_graphs),
            prepare_s=prepare_s,
            outputs=self._checked(function),
        )

    def _time(self, function: Any) -> float:
        started = time.perf_counter()
        self._target.step(function)
        self._device.synchronize()
        return (time.perf_counter() - started) * 1000

    def _checked(self, function: Any) -> OutputCheck | None:
        if self._runtime == "eager":
            return None
        try:
            return outputs.check(self._target, function, self._runtime, self._plan.rtol)
        except Exception as error:  # Eager mode may run out of memory where the runtime did not.
            return OutputCheck("unknown", f"comparing failed ({cause_of(error)})")

    def _save(self, attempting: int | None = None, ending: SweepEnding | None = None) -> None:
        result = SweepResult(environment_of(self._device), self._points, attempting, ending)
        self._run.save("sweep", result)
        self._run.emit(SweptSoFar(self._built, encode(result)))
