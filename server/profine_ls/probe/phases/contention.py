"""Measures what a step loses to threads that hold the GIL, or compete for a core and its caches.

Two steps run with the threads held, and two with them free. Only the second of each two counts,
since the first refills the caches. A held thread stops after each item that it hands over, until
training waits for another.
"""

from __future__ import annotations

import queue
import statistics
import threading
import time
from concurrent.futures import Future
from typing import Any, Callable

from ..hub.patching import Function, undo_all, wrap
from ..profilers.helpers import Helpers
from ..recorders.profile import Phase, ProfileRecorder

_LEAST_SHARE, _LEAST_AGREEMENT = 0.05, 0.75  # Less cannot be told from noise.
# This many steps set the timeout of holds and waits, in case training waits in another way.
_PATIENCE = 3


class Contention(Phase):
    name = "timing threads"

    def __init__(self, profile: ProfileRecorder, helpers: Helpers) -> None:
        super().__init__(profile)
        self._helpers, self._is_holding = helpers, False
        self._idle: set[int] = set()
        self._gates: list[threading.Lock] = []  # Each thread that is being held waits for one.
        self._undo: list[Callable[[], None]] = []
        self._began = self._waited_s = 0.0
        self._working_s: dict[bool, list[float]] = {True: [], False: []}

    def start(self) -> bool:
        profile = self.profile
        self._threads, self._trainer = self._helpers.feeding_threads(), threading.get_ident()
        if not (profile.has_steps_to_spare and profile.agreed(bool(self._threads))):
            return False
        self._patience_s = _PATIENCE * profile.clean_step_s
        self._undo = [
            wrap(queue.Queue, "put", self._hand_over),
            wrap(Future, "set_result", self._hand_over),
            wrap(threading.Condition, "wait", self._wait),
        ]
        return True

    def step_begins(self) -> None:
        if len(self.durations) % 4 == 0:
            self._wait_until_idle()  # This lets the queues fill.
            self._is_holding = True
            self._wait_until_idle()
        elif len(self.durations) % 4 == 2:
            self._is_holding = False
            self._release()
        self._began, self._waited_s = time.perf_counter(), 0.0

    def step_ended(self) -> None:
        self.profile.device.synchronize()
        working_s = time.perf_counter() - self._began - self._waited_s
        if len(self.durations) % 2 == 0:
            self._working_s[self._is_holding].append(working_s)

    def has_enough(self) -> bool:
        return self.profile.has_compared_enough(self.durations)

    def stop(self) -> None:
        """Record the share of training's own work that it would not take without the threads."""
        self._is_holding = False
        self._release()
        undo_all(self._undo)
        ratios = [alone / beside for alone, beside in zip(*self._working_s.values())]
        share = 1 - statistics.median(ratios)
        is_consistent = sum(ratio < 1 for ratio in ratios) >= _LEAST_AGREEMENT * len(ratios)
        self.result.contention = share if share >= _LEAST_SHARE and is_consistent else 0.0

    def _wait_until_idle(self) -> None:
        deadline = time.perf_counter() + self._patience_s
        while self._threads - self._idle and time.perf_counter() < deadline:
            time.sleep(0.001)

    def _release(self) -> None:
        while self._gates:
            self._gates.pop().release()

    def _hand_over(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if self._is_holding and threading.get_ident() in self._threads:
            gate = threading.Lock()
            gate.acquire()
            self._gates.append(gate)
            self._idly(gate.acquire, timeout=2 * self._patience_s)
        return result

    def _wait(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != self._trainer:
            return self._idly(original, *args, **kwargs)
        self._release()
        began = time.perf_counter()
        try:
            return original(*args, **kwargs)
        finally:
            self._waited_s += time.perf_counter() - began

    def _idly(self, wait: Function, *args: Any, **kwargs: Any) -> Any:
        self._idle.add(threading.get_ident())
        try:
            return wait(*args, **kwargs)
        finally:
            self._idle.discard(threading.get_ident())
