"""Finds the script's containers that hold more tensors after every step."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

_CONTAINERS = (list, dict, deque)
_MAX_MEMBERS = 200


class GrowingContainers:
    def __init__(self) -> None:
        self._sizes: list[dict[tuple[str, int], int]] = []

    def look(self, frames: list[FrameType]) -> None:
        scopes = [dict(scope) for frame in frames for scope in (frame.f_locals, frame.f_globals)]
        found = (item for scope in scopes for item in _containers(scope, depth=2))
        # Any of the script's objects may object to being looked at, or change meanwhile.
        with contextlib.suppress(Exception):
            self._sizes.append({(name, id(value)): len(value) for name, value in found})

    def names(self) -> list[str]:
        pairs = list(zip(self._sizes, self._sizes[1:]))
        growing = (
            key
            for key in (self._sizes[-1] if pairs else ())
            if all(after.get(key, 0) > before.get(key, 0) for before, after in pairs)
        )
        return sorted({name for name, _ in growing})


def _containers(scope: dict[Any, Any], depth: int, owner: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in scope.items():
        name = owner or str(key)
        if isinstance(value, _CONTAINERS) and _ends_with_tensor(value):
            yield name, value
        if depth and isinstance(value, dict) and len(value) <= _MAX_MEMBERS:
            yield from _containers(dict(value), depth - 1, name)
        elif depth and not isinstance(value, (ModuleType, type)) and type(value).__dictoffset__:
            yield from _containers(dict(object.__getattribute__(value, "__dict__")), depth - 1)


def _ends_with_tensor(container: Any) -> bool:
    items = dict.values(container) if isinstance(container, dict) else container
    last = next(reversed(items), None)
    parts: Any = last.values() if type(last) is dict else [last]
    if type(last) in (tuple, list):
        parts = last
    return any(isinstance(part, torch.Tensor) for part, _ in zip(parts, range(_MAX_MEMBERS)))
