"""Replaces a function with one that can call it. Wrappers can be taken off in any order."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, Callable

Function = Callable[..., Any]
Undo = Callable[[], None]

_INHERITED = object()


class _Layer:
    def __init__(self, replacement: Function, below: Any) -> None:
        self.replacement = replacement
        self.below = below  # This is what the owner held before.
        self.installed: Any = None


_layers: dict[int, _Layer] = {}  # The key is the id of what was installed.
# Libraries that were imported early hold a function, whose id is the key, under these names.
_aliases: dict[int, list[tuple[dict[str, Any], str]]] = {}


def follow_aliases(modules: Iterable[Any]) -> None:
    """Have later wrappers also replace what these modules have imported from other packages."""
    for namespace in (vars(module) for module in modules if isinstance(module, ModuleType)):
        package = str(namespace.get("__name__")).partition(".")[0]
        for name, value in namespace.items():
            is_function = type(value) in (FunctionType, BuiltinFunctionType)
            if is_function and str(value.__module__).partition(".")[0] != package:
                _aliases.setdefault(id(value), []).append((namespace, name))


class Scope:
    """Collects the wrappers that its functions put on, to take them all off together."""

    active: Scope

    def __init__(self) -> None:
        self.undos: list[Undo] = []
        self.is_closed = False

    def run(self, install: Function, *args: Any) -> None:
        """Call a function that puts wrappers on, unless it is too late for them."""
        outer, Scope.active = Scope.active, self
        try:
            if not self.is_closed:
                install(*args)
        finally:
            Scope.active = outer

    def close(self) -> None:
        self.is_closed = True
        undo_all(self.undos)


Scope.active = _FOR_GOOD = Scope()


def in_this_scope(install: Function) -> Callable[..., None]:
    """Return a function that installs later, but as a part of what is being installed now."""
    return functools.partial(Scope.active.run, install)


def wrap(owner: Any, name: str, replacement: Function) -> Undo:
    """Have `replacement` called in place of a function or property, and return the undo.

    It gets the original as its first argument.
    """
    original = getattr(owner, name)
    is_property = isinstance(original, property)
    function = original.fget if is_property else original
    layer = _Layer(replacement, vars(owner).get(name, _INHERITED))

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return layer.replacement(function, *args, **kwargs)

    layer.installed = property(wrapper) if is_property else wrapper
    _layers[id(layer.installed)] = layer
    setattr(owner, name, layer.installed)
    for namespace, alias in _aliases.get(id(original), []):
        if namespace.get(alias) is original:
            namespace[alias] = layer.installed
            _aliases.setdefault(id(layer.installed), []).append((namespace, alias))

    def undo() -> None:
        # Under a later wrapper, ours or the script's, this one can only hand the call on.
        layer.replacement = _hand_on
        _remove_idle_layers(owner, name)

    if Scope.active is not _FOR_GOOD:
        Scope.active.undos.append(undo)
    return undo


def undo_all(undos: list[Undo]) -> None:
    while undos:
        undos.pop()()


def _hand_on(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs)


def _remove_idle_layers(owner: Any, name: str) -> None:
    while (top := _layers.get(id(vars(owner).get(name)))) and top.replacement is _hand_on:
        del _layers[id(top.installed)]
        if top.below is _INHERITED:
            delattr(owner, name)
        else:
            setattr(owner, name, top.below)
