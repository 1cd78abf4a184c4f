"""Saves what a call can reach and change, to put it back before each shadow call.

The objects keep their identity, so hooks, handles and other references to them go on working.
"""

from __future__ import annotations

import collections
import copy
import operator
import random
import sys
from collections.abc import Collection, Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Callable

import torch

MAX_BYTES = 64 << 20
_MAX_PARTS, _MAX_ITEMS, _MAX_LENGTH = 3000, 256, 1_000_000
_SMALL_BYTES = 1 << 16
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type, ModuleType)
_MODULES_ATTRIBUTES = ("_parameters", "_buffers", "_modules")
MISSING = object()

Slot = tuple[int, Any]  # This is the id of a dictionary, and one of its keys.
Changes = Iterator[tuple[str, Any, Any]]  # Each has a name, a value before and a value after.


class Part:
    """Stands for one mutable object."""

    def __init__(self, name: str, live: Any) -> None:
        self.name, self.live, self.bytes = name, live, 0

    def restore(self, state: State, spared: Collection[Slot]) -> None:
        raise NotImplementedError

    def changes(self) -> Changes:
        raise NotImplementedError


class _Mapping(Part):
    def __init__(self, name: str, live: Any, keys: Collection[str] | None = None) -> None:
        """Save a dictionary. A name that ends in a dot, or is empty, marks one of variables."""
        super().__init__(name, live)
        self.holds_variables, self._keys = name[-1:] in ("", "."), keys
        self.saved = self._given = self._contents()
        self.bytes = 32 * len(self.saved)

    def _contents(self) -> dict[Any, Any]:
        if self._keys is None:
            return dict(self.live)
        return {key: self.live[key] for key in self._keys if key in self.live}

    def name_of(self, key: Any, position: int) -> str:
        if self.holds_variables:
            return f"{self.name}{key}"
        return f"{self.name}[entry {position}]"  # A key may be the user's data.

    def restore(self, state: State, spared: Collection[Slot]) -> None:
        live, own = self.live, id(self.live)
        wanted = self.saved
        if state.replaces_any(wanted.values()):
            wanted = {key: state.given(value) for key, value in wanted.items()}
        elif _are_alike(self._contents(), wanted):
            self._given = wanted
            return
        for key in self._contents().keys() - wanted.keys():
            # What only the rewrite keeps must last, or a stale cache would go unseen.
            if not (self.holds_variables and spared) or (own, key) in state.set_by_original:
                del live[key]
        for key, value in wanted.items():
            if (own, key) not in spared and live.get(key, MISSING) is not value:
                live[key] = value
        self._given = self._contents()

    def changes(self) -> Changes:
        now = self._contents()
        if _are_alike(now, self._given):
            return
        for position, key in enumerate({**self._given, **now}):
            before, after = self._given.get(key, MISSING), now.get(key, MISSING)
            if before is not after:
                # What a rewrite has kept from an earlier call is as much its own as at first.
                yield self.name_of(key, position), before if key in self.saved else MISSING, after

    def new_slots(self) -> set[Slot]:
        return {(id(self.live), key) for key in self._contents().keys() - self.saved.keys()}


class _Sequence(Part):
    def __init__(self, name: str, live: Any) -> None:
        super().__init__(name, live)
        self.saved = self._given = list(live)
        self.bytes = 8 * len(live)

    def restore(self, state: State, spared: Collection[Slot]) -> None:
        is_short = len(self.saved) <= _MAX_ITEMS
        is_replaced = is_short and state.replaces_any(self.saved)
        self._given = list(map(state.given, self.saved)) if is_replaced else self.saved
        if self._is_changed():
            self.live.clear()
            (self.live.update if isinstance(self.live, set) else self.live.extend)(self._given)
            self._given = list(self.live)

    def changes(self) -> Changes:
        if self._is_changed():
            order: Any = (lambda x: sorted(x, key=repr)) if isinstance(self.live, set) else list
            before, after = order(self._given), order(self.live)
            yield f"the length of {self.name}", len(before), len(after)
            yield self.name, before[-_MAX_LENGTH // 100 :], after[-_MAX_LENGTH // 100 :]

    def _is_changed(self) -> bool:
        return not _hold_the_same(self.live, self._given)


class _Tensor(Part):
    def __init__(self, name: str, live: Any, earlier: Part | None) -> None:
        super().__init__(name, live)
        self.saved: Any
        if isinstance(earlier, _Tensor) and _equal(earlier.saved, live):
            self.saved = earlier.saved
        else:
            self.saved, self.bytes = live.detach().clone(), size_of(live)
        self._gradient = None if live.grad is None else live.grad.detach().clone()
        self.bytes += 0 if self._gradient is None else size_of(live)

    def restore(self, state: State, spared: Collection[Slot]) -> None:
        if self.live.shape != self.saved.shape or self.live.dtype != self.saved.dtype:
            self.live.data = self.saved.clone()
        elif not _equal(self.live, self.saved):
            self.live.data.copy_(self.saved)
        if not _equal(self.live.grad, self._gradient):
            self.live.grad = None if self._gradient is None else self._gradient.clone()

    def changes(self) -> Changes:
        if not _equal(self.live, self.saved):
            yield self.name, self.saved, self.live.detach()
        if not _equal(self.live.grad, self._gradient):
            yield f"{self.name}.grad", self._gradient, self.live.grad


class _Activation(Part):
    """Stands for a tensor whose graph is gone by the time of the shadow calls."""

    def __init__(self, name: str, live: Any) -> None:
        super().__init__(name, live.detach().clone().requires_grad_())
        self.bytes, self.given = size_of(live), self.live

    def restore(self, state: State, spared: Collection[Slot]) -> None:
        with torch.enable_grad():
            self.given = self.live.clone()  # A leaf could not be changed in place.

    def changes(self) -> Changes:
        if self.given._version:
            yield self.name, self.live, self.given


class _Array(Part):
    def __init__(self, name: str, live: Any, earlier: Part | None) -> None:
        super().__init__(name, live)
        self.saved: Any = earlier.saved if isinstance(earlier, _Array) else None
        if self.saved is None or self._is_changed():
            self.saved, self.bytes = live.copy(), live.nbytes

    def restore(self, state: State, spared: Collection[Slot]) -> None:
        if self._is_changed():
            self.live[...] = self.saved

    def changes(self) -> Changes:
        if self._is_changed():
            yield self.name, self.saved, self.live

    def _is_changed(self) -> bool:
        return bool(self.live.tobytes() != self.saved.tobytes())


class State:
    def __init__(
        self,
        variables: dict[str, Any],
        code: CodeType,
        namespace: dict[str, Any],
        is_own: Callable[[CodeType], bool],
        earlier: State | None = None,
    ) -> None:
        """Save a call's variables, and the globals that it and the project's helpers name.

        What has not changed since the `earlier` state shares its copy.
        """
        self.variables, self.generators = variables, list[Any]()
        self.names: dict[int, str] = {}
        self.set_by_original: set[Slot] = set()
        self.parts: list[Part] = []
        self._activations: dict[int, _Activation] = {}
        self._held: list[Any] = []  # While an object is held, no other gets its id.
        self._is_own, self._room = is_own, MAX_BYTES
        self._earlier = {id(part.live): part for part in earlier.parts} if earlier else {}
        self._queue = collections.deque(variables.items())
        self._add_globals(code, namespace)
        while self._queue and len(self.parts) < _MAX_PARTS:
            self._add(*self._queue.popleft())
        self._queue.clear()
        self._earlier.clear()
        self.bytes = MAX_BYTES - self._room

    def replaces_any(self, values: Iterable[Any]) -> bool:
        """Return whether `given` may replace one of the values. Most states have no such value."""
        return bool(self._activations) and any(self.given(each) is not each for each in values)

    def given(self, value: Any) -> Any:
        """Return what a shadow call gets in place of a value."""
        if id(value) in self._activations:
            return self._activations[id(value)].given
        if type(value) is tuple and self._activations:
            items = tuple(map(self.given, value))
            return value if list(map(id, items)) == list(map(id, value)) else items
        return value

    def name_of_leaf(self, leaf: Any) -> str:
        """Name a tensor that has a gradient, or return nothing for one that a call has made."""
        if id(leaf) not in self.names and isinstance(leaf, torch.nn.Parameter):
            self._held.append(leaf)
            self.names[id(leaf)] = f"parameter {len(self._held)}, of shape {list(leaf.shape)}"
        return self.names.get(id(leaf), "")

    def restore(self, spared: Collection[Slot] = ()) -> None:
        """Put everything back. For a rewrite, `spared` holds what its set-up has assigned."""
        for activation in self._activations.values():
            activation.restore(self, spared)
        for part in self.parts:
            part.restore(self, spared)

    def changes(self) -> Iterator[tuple[Part, str, Any, Any]]:
        for part in (*self._activations.values(), *self.parts):
            yield from ((part, *change) for change in part.changes())

    def note_what_the_original_set(self) -> None:
        for part in self.parts:
            if isinstance(part, _Mapping):
                self.set_by_original |= part.new_slots()

    def narrowed(self, changed: Collection[Part]) -> State:
        """Return a quicker state for many draws, with what was seen to change and a little more."""
        narrow, small = copy.copy(self), [p for p in self.parts[:16] if _is_small(p.live)]
        narrow.parts = [part for part in self.parts if part in changed or part in small]
        return narrow

    def _add(self, name: str, value: Any) -> None:
        if isinstance(value, _PLAIN) or id(value) in self.names:
            return
        self.names[id(value)] = name
        self._held.append(value)
        numpy = sys.modules.get("numpy")
        if isinstance(value, torch.Tensor):
            self._add_tensor(name, value)
        elif numpy and isinstance(value, numpy.ndarray):
            if value.flags.writeable and value.nbytes <= self._room and value.dtype != object:
                self._keep(_Array(name, value, self._earlier.get(id(value))))
        elif is_generator(value):
            self.generators.append(value)
        elif isinstance(value, (list, tuple, set, collections.deque)):
            if not isinstance(value, tuple) and len(value) <= _MAX_LENGTH:
                self._keep(_Sequence(name, value))
            self._queue += ((f"{name}[{n}]", item) for n, item in zip(range(_MAX_ITEMS), value))
        elif isinstance(value, dict):
            self._add_mapping(name, value)
        elif isinstance(value, MethodType):
            self._queue += (f"{name}.__self__", value.__self__), (name, value.__func__)
        elif isinstance(value, FunctionType):
            if self._is_own(value.__code__):
                self._add_globals(value.__code__, value.__globals__)
        elif _has_own_state(value):
            self._add_mapping(f"{name}.", vars(value))

    def _add_tensor(self, name: str, tensor: Any) -> None:
        if tensor.grad_fn is not None:
            activation = self._activations[id(tensor)] = _Activation(name, tensor)
            self.names[id(activation.live)] = name
            self._room -= activation.bytes
        elif _can_be_copied(tensor) and size_of(tensor) <= self._room:
            self._keep(_Tensor(name, tensor, self._earlier.get(id(tensor))))

    def _add_mapping(self, name: str, mapping: Any, keys: Collection[str] | None = None) -> None:
        if len(mapping) > _MAX_LENGTH // 10 and keys is None:
            return
        self._keep(part := _Mapping(name, mapping, keys))
        for position, (key, value) in zip(range(_MAX_ITEMS), part.saved.items()):
            if part.holds_variables and key in _MODULES_ATTRIBUTES and isinstance(value, dict):
                self._add_mapping(name, value)
            elif not (part.holds_variables and str(key).startswith("_") and "hook" in str(key)):
                self._queue.append((part.name_of(key, position), value))

    def _add_globals(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self._add_mapping("", namespace, sorted(names_in(code) - self.variables.keys()))

    def _keep(self, part: Part) -> None:
        self.parts.append(part)
        self._room -= part.bytes


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = (numpy.Generator, numpy.RandomState) if numpy else ()
    return type(value) is random.Random or isinstance(value, (torch.Generator, *kinds))


def size_of(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def _hold_the_same(first: Collection[Any], second: Collection[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _are_alike(first: dict[Any, Any], second: dict[Any, Any]) -> bool:
    return _hold_the_same(first, second) and _hold_the_same(first.values(), second.values())


def _has_own_state(value: Any) -> bool:
    """Return whether an object's attributes may be put back, which a file's or a log's may not."""
    package = str(type(value).__module__).partition(".")[0]
    is_of_the_system = package in ("_io", "logging", "multiprocessing", "threading", "concurrent")
    return not is_of_the_system and isinstance(getattr(value, "__dict__", None), dict)


def _can_be_copied(tensor: Any) -> bool:
    is_lazy = torch.nn.parameter.is_lazy(tensor)
    return not (is_lazy or tensor.is_meta or tensor.is_nested) and tensor.layout == torch.strided


def _is_small(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return size_of(value) <= _SMALL_BYTES
    return bool((value.nbytes if hasattr(value, "nbytes") else 64 * len(value)) <= _SMALL_BYTES)


def _equal(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return first is second
    if (first.shape, first.dtype, first.layout) != (second.shape, second.dtype, torch.strided):
        return False
    is_same = torch.equal(first, second)
    return bool(is_same or ((first == second) | (first.isnan() & second.isnan())).all())
