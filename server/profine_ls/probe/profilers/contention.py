"""What a step loses to threads that hold the interpreter, or compete for a core and its caches.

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

from ..hooks.patching import wrap

Function = Callable[..., Any]

_LEAST_SHARE, _LEAST_AGREEMENT = 0.05, 0.75  # less cannot be told from noise
# In steps: how long a thread is held, or waited for, in case training waits in some other way.
_PATIENCE = 3


class Contention:
    def __init__(self, threads: set[int], step_s: float) -> None:
        self._threads, self._patience_s = threads, _PATIENCE * step_s
        self._trainer = threading.get_ident()
        self._steps, self._is_holding = 0, False
        self._idle: set[int] = set()
        self._gates: list[threading.Lock] = []  # one for each thread that is being held
        self._undo: list[Callable[[], None]] = []
        self._began = self._waited_s = 0.0
        self._working_s: dict[bool, list[float]] = {True: [], False: []}

    def start(self) -> None:
        self._undo = [
            wrap(queue.Queue, "put", self._hand_over),
            wrap(Future, "set_result", self._hand_over),
            wrap(threading.Condition, "wait", self._wait),
        ]

    def step_begins(self) -> None:
        if self._steps % 4 == 0:
            self._wait_until_idle()  # so that the queues fill
            self._is_holding = True
            self._wait_until_idle()
        elif self._steps % 4 == 2:
            self._is_holding = False
            self._release()
        self._began, self._waited_s = time.perf_counter(), 0.0

    def step_ended(self) -> None:
        working_s = time.perf_counter() - self._began - self._waited_s
        self._steps += 1
        if self._steps % 2 == 0:
            self._working_s[self._is_holding].append(working_s)

    def stop(self) -> float:
        """The part of training's own work that it would not take without the threads."""
        self._is_holding = False
        self._release()
        for undo in self._undo:
            undo()
        ratios = [alone / beside for alone, beside in zip(*self._working_s.values())]
        share = 1 - statistics.median(ratios)
        is_consistent = sum(ratio < 1 for ratio in ratios) >= _LEAST_AGREEMENT * len(ratios)
        return share if share >= _LEAST_SHARE and is_consistent else 0.0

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
