"""Times each dataset, transform and collate function while a loader makes a batch."""

from __future__ import annotations

from collections import defaultdict
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, Callable

from ..facts.usage import MODULE_CALL
from ..frames import first_argument
from ..hub.tracing import Interest, Listener
from ..wire.training import Transform

_METHODS = {"__getitem__", "__getitems__", "__call__", "__next__"}
_MAX_DEPTH = 5


class TransformTimer(Listener):
    def __init__(self) -> None:
        self.batches = 0
        self._seconds: dict[tuple[str, ...], float] = defaultdict(float)
        self._path: tuple[str, ...] = ()
        self._since = 0.0
        self._collate: Any = None
        self._frames: list[FrameType] = []  # These began the parts of the path.

    def time(self, fetch: Callable[..., Any], fetcher: Any, *args: Any) -> Any:
        self._collate = getattr(fetcher.collate_fn, "__code__", None)
        self.listen()
        self._path, self._since = (), perf_counter()
        try:
            return fetch(fetcher, *args)
        finally:
            self._move_to(())
            self.stop_listening()
            self.batches += 1

    def rows(self) -> list[Transform]:
        return [Transform(list(path), seconds * 1000) for path, seconds in self._seconds.items()]

    def interest_in(self, code: CodeType) -> Interest:
        is_part = code is self._collate or code is MODULE_CALL or code.co_name in _METHODS
        return "calls" if is_part else None

    def on_call(self, frame: FrameType) -> None:
        is_collate = frame.f_code is self._collate
        name = frame.f_code.co_name if is_collate else type(first_argument(frame)).__name__
        if len(self._path) < _MAX_DEPTH and self._path[-1:] != (name,):
            self._frames.append(frame)
            self._move_to((*self._path, name))

    def on_return(self, frame: FrameType, result: Any) -> None:
        if self._frames and self._frames[-1] is frame:
            self._frames.pop()
            self._move_to(self._path[:-1])

    def _move_to(self, path: tuple[str, ...]) -> None:
        now = perf_counter()
        self._seconds[self._path] += now - self._since
        self._path, self._since = path, now
