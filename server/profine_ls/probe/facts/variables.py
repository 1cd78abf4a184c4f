"""Records what the variables of the step's functions hold."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from ..wire.facts import VariableKind

# This is as far as config/templates/graphed_step.py looks for modules in an argument.
_MAX_DEPTH, _MAX_ITEMS = 2, 100
_PLAIN = (bool, int, float, str, type(None), torch.device, torch.dtype)
_MAX_LEAVES = 1000


class WatchedVariable:
    def __init__(self) -> None:
        self.kind: VariableKind = "other"
        self.modules: dict[int, Any] = {}
        self.has_parameters = False
        self.varies = False
        self._constants: list[Any] | None = None

    def see(self, value: Any) -> None:
        is_long = isinstance(value, (list, tuple, dict)) and len(value) > _MAX_LEAVES
        leaves = [value] if is_long else tree_flatten(value)[0]
        if isinstance(value, torch.Tensor):
            self.kind = "tensor" if value.grad_fn is None else "differentiable"
        elif any(isinstance(leaf, torch.Tensor) for leaf in leaves):
            self.kind = "batch"
        constants = [leaf for leaf in leaves if not isinstance(leaf, torch.Tensor)]
        if self._constants is not None and not _are_the_same(constants, self._constants):
            self.varies = True
        self._constants = constants
        for held in _parameter_holders(value, 0):
            self.has_parameters = True
            if isinstance(held, torch.nn.Module):
                self.modules.update((id(part), part) for part in held.modules())


def values_in(frame: FrameType) -> Iterator[tuple[str, Any]]:
    """Yield the local variables, and the global ones that the code names or that hold a model."""
    variables = frame.f_locals
    for name, value in {**frame.f_globals, **variables}.items():
        if not isinstance(value, (ModuleType, FunctionType, type)) and not name.startswith("__"):
            is_own = name in variables or name in frame.f_code.co_names
            if is_own or isinstance(value, torch.nn.Module):
                yield name, value


def _are_the_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(
        a is b or (type(a) is type(b) and isinstance(a, _PLAIN) and a == b)
        for a, b in zip(first, second)
    )


def _parameter_holders(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, (torch.nn.Module, torch.optim.Optimizer)):
        yield value
    elif isinstance(value, torch.Tensor):
        if value.requires_grad and value.is_leaf:
            yield value
    elif depth < _MAX_DEPTH and not isinstance(value, (ModuleType, type)):
        items = value if isinstance(value, (list, tuple, dict)) else getattr(value, "__dict__", ())
        if len(items) <= _MAX_ITEMS:
            for item in items.values() if isinstance(items, dict) else items:
                yield from _parameter_holders(item, depth + 1)
