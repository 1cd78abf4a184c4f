"""Records state that no module holds, such as an average of the weights in a dict."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

from ..wire.evidence import State
from .sketches import Sketcher, is_readable

_MAX_DEPTH, _MAX_ENTRIES = 3, 2000
_MAX_ELEMENTS = 1 << 22  # Larger tensors are datasets, unless a parameter has their shape.
# What they hold is recorded elsewhere, or is no state of the training.
_NOT_ENTERED = (
    type,
    ModuleType,
    torch.Tensor,
    torch.nn.Module,
    torch.optim.Optimizer,
    torch.utils.data.Dataset,
    torch.utils.data.DataLoader,
)


def variables_in(frames: list[FrameType]) -> dict[str, Any]:
    scopes = (scope for frame in frames for scope in (frame.f_globals, frame.f_locals))
    return {name: v for scope in scopes for name, v in scope.items() if not name.startswith("__")}


class HeldTensors:
    """Records tensors that stay the same object, or are kept in the shape of a parameter.

    Others, such as the batch, are results of one step, and an edit may give their names new uses.
    """

    def __init__(self, sketcher: Sketcher) -> None:
        self._sketcher = sketcher
        self._states: dict[str, State] = {}
        self._identities: dict[str, weakref.ref[Any]] = {}
        self._replaced: set[str] = set()

    @property
    def states(self) -> list[State]:
        return [state for name, state in self._states.items() if name not in self._replaced]

    def record(self, step: int, variables: dict[str, Any], owned: list[Any]) -> None:
        shapes = {tensor.shape for tensor in owned}
        known = {id(tensor) for tensor in owned}
        groups: dict[str, list[Any]] = {}
        for variable, value in variables.items():
            for name, tensor in itertools.islice(_tensors_in(variable, value, 0), _MAX_ENTRIES):
                is_small = tensor.numel() <= _MAX_ELEMENTS or tensor.shape in shapes
                if is_small and id(tensor) not in known and tensor.grad_fn is None:
                    groups.setdefault(name, []).append(tensor)
        for name, tensors in groups.items():
            is_copy = name not in variables and all(tensor.shape in shapes for tensor in tensors)
            first = self._identities.setdefault(name, weakref.ref(tensors[0]))
            if first() is not tensors[0] and not is_copy:
                self._replaced.add(name)
            if name not in self._replaced:
                state = self._states.setdefault(name, State(None, name, {}))
                state.by_step[step] = self._sketcher.sketch_all(tensors)


def _tensors_in(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    kind = type(value)  # `isinstance` would ask a proxy, which may do anything.
    if issubclass(kind, torch.Tensor):
        # Single numbers are meters, which an edit may keep in any way.
        if is_readable(value) and value.is_floating_point() and value.numel() > 1:
            yield name, value
    elif depth == _MAX_DEPTH or issubclass(kind, _NOT_ENTERED):
        return
    elif issubclass(kind, (dict, list, tuple)):
        items = value.values() if issubclass(kind, dict) else value
        for item in list(itertools.islice(items, _MAX_ENTRIES >> 3 * depth)):
            yield from _tensors_in(f"{name}[…]", item, depth + 1)
    else:
        for attribute, item in _attributes_of(value):
            yield from _tensors_in(f"{name}.{attribute}", item, depth + 1)


def _attributes_of(value: Any) -> list[tuple[str, Any]]:
    try:
        return list(object.__getattribute__(value, "__dict__").items())
    except (AttributeError, TypeError):
        return []
