"""Provides kernprof's built-in `profile`, so that scripts which use it run unchanged."""

from __future__ import annotations

import builtins
from typing import TypeVar

_Marked = TypeVar("_Marked")


class _Mark:
    def __call__(self, function: _Marked) -> _Marked:
        return function

    def __enter__(self) -> None:
        """Do nothing, since every line is timed anyway."""

    def __exit__(self, *_: object) -> None:
        pass

    enable = disable = enable_by_count = disable_by_count = add_function = add_module = __exit__


def install() -> None:
    vars(builtins).setdefault("profile", _Mark())
