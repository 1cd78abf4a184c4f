"""Counts and times Lightning's hooks and `record_function` ranges, on the host."""

from __future__ import annotations

import sys
from time import perf_counter_ns
from typing import Any, Callable

from ..hub.patching import undo_all, wrap
from ..hub.torch_hooks import hook
from ..wire.results import ActionKind, ActionTotal

LIGHTNING = ("lightning.pytorch.profilers", "pytorch_lightning.profilers")
RANGES = "torch.autograd.profiler"

_MAX_NAMES = 2000  # A script may number its ranges.
_NOT_THE_SCRIPTS = ("ProfilerStep#", "line::", "step::", "module::")


class Actions:
    def __init__(self) -> None:
        self._started: dict[tuple[int, str], int] = {}
        self._totals: dict[tuple[ActionKind, str], list[int]] = {}
        self._undo: list[Callable[[], None]] = []
        self._watched: set[type] = set()

    def start(self) -> None:
        """Watch the ranges, and the hooks of each Lightning package that is loaded."""
        self.watch_ranges()
        for profilers in filter(None, map(sys.modules.get, LIGHTNING)):
            self.watch_hooks(profilers)

    def stop(self) -> None:
        undo_all(self._undo)

    def watch_ranges(self, _: object = None) -> None:
        self._undo.append(hook(f"{RANGES}.record_function.__enter__", self._enter_range))
        self._undo.append(hook(f"{RANGES}.record_function.__exit__", self._exit_range))

    def watch_hooks(self, profilers: Any) -> None:
        """Time Lightning's hooks through its profilers, since even the no-op one hears of each."""
        kinds = [profilers.Profiler]
        for kind in kinds:
            kinds.extend(kind.__subclasses__())
            self._watch_profiler(kind)
        self._undo.append(wrap(profilers.Profiler, "__init__", self._create_profiler))

    def take(self) -> list[ActionTotal]:
        """Return the actions that have ended since the last call, each with its whole duration."""
        totals, self._totals = self._totals, {}
        return [
            ActionTotal(kind, name, count, nanoseconds / 1e6)
            for (kind, name), (count, nanoseconds) in list(totals.items())
            if not name.startswith(_NOT_THE_SCRIPTS)
        ]

    def _watch_profiler(self, kind: type) -> None:
        if kind not in self._watched:
            self._watched.add(kind)
            for name, replacement in (("start", self._start_hook), ("stop", self._stop_hook)):
                if name in vars(kind):
                    self._undo.append(wrap(kind, name, replacement))

    def _create_profiler(self, original: Callable[..., Any], own: Any, *a: Any, **k: Any) -> Any:
        for kind in type(own).__mro__:
            self._watch_profiler(kind)
        return original(own, *a, **k)

    def _start_hook(self, original: Callable[..., Any], profiler: Any, action_name: str) -> Any:
        result = original(profiler, action_name)
        self._started[0, action_name] = perf_counter_ns()
        return result

    def _stop_hook(self, original: Callable[..., Any], profiler: Any, action_name: str) -> Any:
        self._end("hook", 0, action_name)
        return original(profiler, action_name)

    def _enter_range(self, original: Callable[..., Any], opened: Any) -> Any:
        result = original(opened)
        self._started[id(opened), opened.name] = perf_counter_ns()
        return result

    def _exit_range(self, original: Callable[..., Any], opened: Any, *failure: Any) -> Any:
        self._end("range", id(opened), opened.name)
        return original(opened, *failure)

    def _end(self, kind: ActionKind, owner: int, name: str) -> None:
        now, started = perf_counter_ns(), self._started.pop((owner, name), None)
        if started is not None and ((kind, name) in self._totals or len(self._totals) < _MAX_NAMES):
            total = self._totals.setdefault((kind, name), [0, 0])
            total[0] += 1
            total[1] += now - started
