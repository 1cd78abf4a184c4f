"""Replaces a function with one that can call it. Wrappers can be taken off in any order."""

from __future__ import annotations

import functools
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

    def undo() -> None:
        # Under a later wrapper, ours or the script's, this one can only hand the call on.
        layer.replacement = _hand_on
        _remove_idle_layers(owner, name)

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
