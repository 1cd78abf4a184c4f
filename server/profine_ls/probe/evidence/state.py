"""Everything that outlives a step: every live module, the optimizers, and tensors in variables."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

import torch

from ..hooks.compiler import is_compiling
from ..hooks.patching import wrap
from ..hooks.queries import parameters_of
from ..wire.evidence import State
from .sketches import Sketcher, is_readable
from .variables import HeldTensors, variables_in


class StateRecorder:
    def __init__(self, sketcher: Sketcher) -> None:
        self._sketcher = sketcher
        self._modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._owners: dict[int, Any] = {}  # held, so that they are still there at the script's end
        self._optimizers: dict[int, Any] = {}
        self._states: dict[tuple[int, str], State] = {}
        self._held = HeldTensors(sketcher)

    @property
    def states(self) -> list[State]:
        return [*self._states.values(), *self._held.states]

    def install(self) -> None:
        wrap(torch.nn.Module, "__init__", self._created)
        wrap(torch.nn.Module, "__setstate__", self._created)  # a copy

    def roots(self) -> list[Any]:
        """The live modules that are no part of another."""
        modules = [module for module in self._modules.values() if "_modules" in vars(module)]
        children = {id(child) for module in modules for child in module._modules.values()}
        return [module for module in modules if id(module) not in children]

    def trained_parameters(self) -> list[Any]:
        return [p for optimizer in self._optimizers.values() for p in parameters_of(optimizer)]

    def add_optimizer(self, optimizer: Any) -> None:
        self._optimizers[id(optimizer)] = optimizer

    def record(self, step: int, frames: list[FrameType]) -> None:
        if not self._owners:
            gc.collect()  # or a discarded model would be alive on one side only
        variables = variables_in(frames)
        names = {id(value): name for name, value in variables.items()}
        owned = []
        for owner, entries in self._by_owner():
            self._owners[id(owner)] = owner
            groups: dict[str, list[Any]] = {}
            for name, value in entries:
                groups.setdefault(name, []).append(value)
                owned.append(value)
            for name, values in groups.items():
                new = State(names.get(id(owner), type(owner).__name__), name, {})
                state = self._states.setdefault((id(owner), name), new)
                state.by_step[step] = self._sketcher.sketch_all(values)
        self._held.record(step, variables, list(filter(is_readable, owned)))

    def _by_owner(self) -> Iterator[tuple[Any, Iterator[tuple[str, Any]]]]:
        roots = map(_without_wrappers, self.roots())
        for root in {id(root): root for root in roots if _has_tensors(root)}.values():
            yield root, (entry for part in root.modules() for entry in _entries_of(part))
        for optimizer in self._optimizers.values():
            states = (optimizer.state.get(parameter, {}) for parameter in parameters_of(optimizer))
            yield optimizer, ((str(k), v) for s in states for k, v in s.items() if is_readable(v))

    def _created(self, original: Callable[..., None], module: Any, /, *a: Any, **k: Any) -> None:
        original(module, *a, **k)
        if not is_compiling():
            self._modules[id(module)] = module


def _has_tensors(module: Any) -> bool:
    return any(map(is_readable, (*module.parameters(), *module.buffers())))


def _without_wrappers(module: Any) -> Any:
    """Such as torch.compile's, DDP, or one that adds the loss."""
    inner = [child for child in module.children() if _has_tensors(child)]
    is_wrapper = len(inner) == 1 and not (module._parameters or module._buffers)
    return _without_wrappers(inner[0]) if is_wrapper and not _numbers_of(module) else module


def _entries_of(module: Any) -> Iterator[tuple[str, Any]]:
    for entries in (module._parameters, module._buffers, vars(module)):
        yield from ((name, value) for name, value in entries.items() if is_readable(value))
    yield from _numbers_of(module)


def _numbers_of(module: Any) -> list[tuple[str, float]]:
    """A script's own module may keep a running average as a plain number."""
    if type(module).__module__.startswith("torch."):
        return []
    return [(name, value) for name, value in vars(module).items() if type(value) is float]
