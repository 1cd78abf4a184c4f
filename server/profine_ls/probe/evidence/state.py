"""Records all that outlives a step: live modules, optimizers and tensors in variables."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..inventory import Inventory
from ..queries import parameters_of
from ..wire.evidence import State
from .sketches import Sketcher, is_readable
from .variables import HeldTensors, variables_in


class StateRecorder:
    def __init__(self, sketcher: Sketcher, inventory: Inventory) -> None:
        self._sketcher, self._inventory = sketcher, inventory
        self._owners: dict[int, Any] = {}  # Holding them keeps them alive until the script ends.
        self._states: dict[tuple[int, str], State] = {}
        self._held = HeldTensors(sketcher)

    @property
    def states(self) -> list[State]:
        return [*self._states.values(), *self._held.states]

    def record(self, step: int, frames: list[FrameType]) -> None:
        if not self._owners:
            gc.collect()  # Otherwise, a discarded model could be alive on one side only.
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
        roots = map(_without_wrappers, self._inventory.live_roots())
        for root in {id(root): root for root in roots if _has_tensors(root)}.values():
            yield root, (entry for part in root.modules() for entry in _entries_of(part))
        for optimizer in self._inventory.optimizers.values():
            states = (optimizer.state.get(parameter, {}) for parameter in parameters_of(optimizer))
            yield optimizer, ((str(k), v) for s in states for k, v in s.items() if is_readable(v))


def _has_tensors(module: Any) -> bool:
    return any(map(is_readable, (*module.parameters(), *module.buffers())))


def _without_wrappers(module: Any) -> Any:
    """Return the module inside wrappers such as torch.compile's, DDP, or one that adds the loss."""
    inner = [child for child in module.children() if _has_tensors(child)]
    is_wrapper = len(inner) == 1 and not (module._parameters or module._buffers)
    return _without_wrappers(inner[0]) if is_wrapper and not _numbers_of(module) else module


def _entries_of(module: Any) -> Iterator[tuple[str, Any]]:
    for entries in (module._parameters, module._buffers, vars(module)):
        yield from ((name, value) for name, value in entries.items() if is_readable(value))
    yield from _numbers_of(module)


def _numbers_of(module: Any) -> list[tuple[str, float]]:
    """Return the float attributes of a script's own module, which may be running averages."""
    if type(module).__module__.startswith("torch."):
        return []
    return [(name, value) for name, value in vars(module).items() if type(value) is float]
