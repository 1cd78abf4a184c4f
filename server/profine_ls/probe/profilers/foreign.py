"""Switches off the script's own profilers, which would slow its steps and end Profine's trace."""

from __future__ import annotations

import contextlib
import functools
import sys
import traceback
from collections.abc import Iterator
from typing import Any, Callable

from ..hub.patching import wrap
from ..hub.torch_hooks import PROFILER_SWITCHES, hook
from ..imports import ImportWatcher
from .actions import LIGHTNING

_COSTLY_IN_LIGHTNING = ("AdvancedProfiler", "PyTorchProfiler", "XLAProfiler")


class OtherProfilers:
    def __init__(self) -> None:
        self.silenced: set[str] = set()
        self._is_ours = False

    def install(self, imports: ImportWatcher) -> None:
        for name in PROFILER_SWITCHES:
            hook(f"torch.autograd.profiler.{name}", self._switch)
        hook("torch.profiler.profile.export_memory_timeline", lambda *_, **__: None)
        for name in LIGHTNING:
            imports.after(name, self._silence_lightning)

    @contextlib.contextmanager
    def ours(self) -> Iterator[None]:
        self._is_ours = True
        try:
            yield
        finally:
            self._is_ours = False

    def _switch(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._is_ours or _is_the_compilers():
            return original(*args, **kwargs)
        self.silenced.add("torch.profiler")
        return _NoEvents()

    def _silence_lightning(self, profilers: Any) -> None:
        for name in filter(functools.partial(hasattr, profilers), _COSTLY_IN_LIGHTNING):
            for method in ("start", "stop"):
                wrap(getattr(profilers, name), method, functools.partial(self._skip, name))

    def _skip(self, name: str, *_: Any, **__: Any) -> None:
        self.silenced.add(f"Lightning's {name}")


def _is_the_compilers() -> bool:
    """Return whether Inductor is the caller, since it may time its kernels with a profiler."""
    frames = traceback.walk_stack(sys._getframe())
    return any(str(f.f_globals.get("__name__")).startswith("torch._inductor.") for f, _ in frames)


class _NoEvents:
    """Stands for a switched-off profiler's result, which the script may still print or export."""

    def events(self) -> list[Any]:
        return []

    experimental_event_tree = trace_activities = events

    def trace_start_ns(self) -> int:
        return 0

    trace_start_us = trace_start_ns

    def save(self, path: str) -> None:
        with open(path, "w", encoding="utf-8") as file:
            file.write('{"traceEvents": []}')
