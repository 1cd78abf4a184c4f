"""Replacing a function with one that can call it."""

from __future__ import annotations

import functools
from typing import Any, Callable


def wrap(owner: Any, name: str, replacement: Callable[..., Any]) -> Callable[[], None]:
    """`replacement` is called with the original as its first argument. Gives the way back."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapper)
    return lambda: setattr(owner, name, original)
