"""Notices a range of random integers that is off by a few, which draws alone would seldom show."""

from __future__ import annotations

import contextlib
import numbers
import random
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, Callable

import torch

from ..hub.patching import Function, Scope, wrap
from ..wire.shadows import Mismatch

_NEAR = 0.02
_ENOUGH_HITS = 100  # The test of distributions notices a lost value that was due this often.

Ranges = Counter[int]  # It tells how many integers came from a range of each size.


@contextlib.contextmanager
def noted() -> Iterator[Ranges]:
    ranges, hooks = Ranges(), Scope()

    def note(owner: Any, name: str, size_of: Callable[..., Any]) -> None:
        def noting(original: Function, *args: Any, **kwargs: Any) -> Any:
            drawn = original(*args, **kwargs)
            with contextlib.suppress(TypeError, ValueError):  # The bounds may be arrays.
                count = drawn.numel() if torch.is_tensor(drawn) else getattr(drawn, "size", 1)
                ranges[int(size_of(*args, **kwargs))] += count
            return drawn

        hooks.run(wrap, owner, name, noting)

    note(random.Random, "_randbelow", lambda _, size: size)
    note(torch, "randint", _of_torch)
    note(torch, "randperm", lambda n, **_: n)
    if numpy := sys.modules.get("numpy.random"):
        note(numpy, "randint", lambda low, high=None, *_, **__: low if high is None else high - low)
        note(numpy, "choice", lambda a, *_, **__: _size_of(a))
        note(numpy, "permutation", _size_of)
    try:
        yield ranges
    finally:
        hooks.close()


def unseen_change(old: Ranges, new: Ranges, draws: int) -> Mismatch | None:
    """Return a range that the rewrite has changed by too little for so many draws to tell."""
    for before in old.keys() - new.keys():
        for after in new.keys() - old.keys():
            gap = abs(after - before)
            if gap <= _NEAR * before and gap * draws * old[before] < _ENOUGH_HITS * before:
                return Mismatch("shadow_other_range", f"{after:,}", f"{before:,}")
    return None


def _of_torch(*args: Any, low: Any = 0, high: Any = None, **_: Any) -> Any:
    bounds = [each for each in args if not isinstance(each, (tuple, list))]
    low, high = [low, *bounds, *([] if high is None else [high])][-2:]
    return high - low


def _size_of(items: Any) -> Any:
    return items if isinstance(items, numbers.Integral) else len(items)
