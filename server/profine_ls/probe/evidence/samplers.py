"""Counts a loader's batches, since a project's own batch sampler may give a wrong length."""

from __future__ import annotations

import contextlib
import copy
import time
import weakref
from typing import Any

import torch

from ..imports import is_installed
from ..seeding import random_states_kept

_COUNTING_S = 1.0
_counted: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def true_length(items: Any) -> int:
    sampler = items.batch_sampler if isinstance(items, torch.utils.data.DataLoader) else None
    code = getattr(getattr(type(sampler), "__iter__", None), "__code__", None)
    if code is None or is_installed(code.co_filename):
        return len(items)
    if items not in _counted:
        _counted[items] = _count(sampler, items.dataset) or len(items)
    return _counted[items]


def _count(sampler: Any, dataset: Any) -> int | None:
    """Count a pass over a copy, which leaves the sampler and the random numbers as they are."""
    count, deadline = 0, time.perf_counter() + _COUNTING_S
    with contextlib.suppress(Exception), random_states_kept():  # It is the user's object.
        for _ in copy.deepcopy(sampler, {id(dataset): dataset}):
            count += 1
            if time.perf_counter() > deadline:
                return None
        return count
    return None
