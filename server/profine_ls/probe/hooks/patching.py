"""Replacing a function with one that can call it."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable


def wrap(owner: Any, name: str, replacement: Callable[..., Any]) -> Callable[[], None]:
    """`replacement` is called with the original as its first argument. Gives the way back."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapper)
    return lambda: setattr(owner, name, original)


def wrap_builtin(name: str, replacement: Callable[..., Any]) -> None:
    """Wraps a function of `torch` itself, which TorchScript knows by its identity."""
    torch = sys.modules["torch"]
    operator = torch.jit._builtins._find_builtin(getattr(torch, name))
    wrap(torch, name, replacement)
    torch.jit._builtins._register_builtin(getattr(torch, name), operator)
