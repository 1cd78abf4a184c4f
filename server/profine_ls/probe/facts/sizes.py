"""Measures how much host memory an object keeps alive."""

from __future__ import annotations

import contextlib
import gc
import sys
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import torch

_MAX_OBJECTS = 50_000
_SHARED = (type, ModuleType, FunctionType, CodeType, FrameType)


def bytes_beyond(member: Any, other: Any) -> int:
    """Return the bytes that `member` reaches and `other`, which is one like it, does not."""
    shared = _reachable(other, {})
    return sum(map(_own_bytes, _reachable(member, shared).values()))


def _reachable(start: Any, known: dict[int, Any]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    waiting = [start]
    for each in waiting:
        if id(each) not in found and id(each) not in known and not issubclass(type(each), _SHARED):
            found[id(each)] = each
            if len(waiting) < _MAX_OBJECTS:
                waiting.extend(gc.get_referents(each)[:_MAX_OBJECTS])
    return found


def _own_bytes(value: Any) -> int:
    with contextlib.suppress(Exception):  # Any of the script's objects may object.
        if issubclass(type(value), torch.Tensor):
            return int(value.untyped_storage().nbytes()) if value.device.type == "cpu" else 0
        if issubclass(type(value), getattr(sys.modules.get("numpy"), "ndarray", ())):
            return int(value.nbytes)
        return sys.getsizeof(value)
    return 0
