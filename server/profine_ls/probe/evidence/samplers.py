"""Counts a loader's batches, since a project's own batch sampler may give a wrong length."""

from __future__ import annotations

import contextlib
import copy
import sys
import time
import weakref
from typing import Any

import torch

from ..imports import is_installed
from ..seeding import random_states_kept

_COUNTING_S = 1.0
_may_count = True
_counted: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def trust_lengths() -> None:
    """Never pass over a sampler, since that runs the project's code in a real training."""
    global _may_count
    _may_count = False


def true_length(items: Any) -> int:
    sampler = items.batch_sampler if isinstance(items, torch.utils.data.DataLoader) else None
    code = getattr(getattr(type(sampler), "__iter__", None), "__code__", None)
    if code is None or is_installed(code.co_filename) or not _may_count:
        return len(items)
    if items not in _counted:
        count, _ = pass_over(sampler, items.dataset, _COUNTING_S, stride=sys.maxsize)
        _counted[items] = count or len(items)
    return _counted[items]


def pass_over(sampler: Any, dataset: Any, seconds: float, stride: int) -> tuple[int, list[Any]]:
    """Return the length of a pass and every `stride`th batch, or nothing if it fails or is slow.

    The pass is over a copy, which leaves the sampler and the random numbers as they are.
    """
    count, listed, deadline = 0, [], time.perf_counter() + seconds
    with contextlib.suppress(Exception), random_states_kept():  # It is the user's object.
        for count, indices in enumerate(copy.deepcopy(sampler, {id(dataset): dataset}), 1):
            if time.perf_counter() > deadline:
                return 0, []
            if (count - 1) % stride == 0:
                listed.append(indices)
        return count, listed
    return 0, []
