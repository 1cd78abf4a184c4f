"""Imports libraries in the fork server, and tells whether its forks would pass for plain runs."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..hub import patching
from ..hub.torch_hooks import hook
from ..wire.jobs import Library

_HARMLESS_DEVICES = ("/dev/null", "/dev/urandom", "/dev/shm/")


def import_torch(project: str) -> None:
    gc.disable()  # Collections would take a sixth of the time, and find next to nothing.
    with _off_the_path(project):
        for name in ("torch", "torch._dynamo", "..attach"):
            importlib.import_module(name, __package__)
    gc.freeze()
    gc.enable()


def import_libraries(project: str, libraries: Sequence[Library]) -> set[str] | None:
    """Return the new packages that a script must ask for, or None if forking is now unsafe."""
    before, known = _state(), set(sys.modules)
    compiled: list[object] = []
    undo = hook("torch._dynamo.optimize", lambda *args, **_: compiled.append(args))
    try:
        with _off_the_path(project):
            for library in libraries:
                importlib.import_module(library.module)
    except Exception:  # A run will import it itself, and report the error if there is one.
        return None
    undo()
    if compiled or _state() != before or holds_a_device():
        return None
    patching.follow_aliases(sys.modules[name] for name in sys.modules.keys() - known)
    return {each.module.partition(".")[0] for each in libraries if each.is_direct} - known


def holds_a_device() -> bool:
    """Return whether a GPU's driver is open, which does not work after a fork."""
    devices = (name for name in _open_files() if name.startswith("/dev/"))
    is_open = any(not name.startswith(_HARMLESS_DEVICES) for name in devices)
    return is_open or bool(sys.modules["torch"].cuda.is_initialized())


def _state() -> tuple[Any, ...]:
    """Return what an import must leave alone: random numbers, threads and connections."""
    numpy = sys.modules.get("numpy")
    return (
        sys.modules["torch"].get_rng_state().tolist(),
        numpy and [repr(part) for part in numpy.random.get_state()],
        threading.active_count(),
        {name for name in _open_files() if "socket:" in name or "pipe:" in name},
    )


def _open_files() -> list[str]:
    return [os.path.realpath(entry) for entry in Path("/proc/self/fd").iterdir()]


@contextlib.contextmanager
def _off_the_path(project: str) -> Iterator[None]:
    """Keep the project's own code from being imported here, where it would run for all versions."""
    inside = os.path.join(project, "")
    own = [p for p in sys.path if "-packages" not in p and (p + os.sep).startswith(inside)]
    usual = sys.path[:]
    sys.path[:] = [entry for entry in usual if entry and entry not in own]
    try:
        yield
    finally:
        sys.path[:] = [*usual, *(entry for entry in sys.path if entry not in usual)]
