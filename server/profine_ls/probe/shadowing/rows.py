"""Reorders the rows of a result, since a caller may not mind in which order a rewrite gives them.

Parts with equally many rows, such as inputs and labels, are reordered alike.
"""

from __future__ import annotations

import functools
import random
import sys
from typing import Any, Callable

import torch

from .traits import fingerprints
from .values import as_tensor


def with_sorted_rows(result: Any) -> Any:
    parts: list[Any] = []
    _mapped(result, parts.append)
    orders = {len(part): torch.arange(len(part), device="cpu") for part in parts}
    for part in reversed(parts):
        if (tensor := as_tensor(part)) is not None and tensor.numel():
            keys, order = fingerprints(tensor.detach().cpu().double()), orders[len(part)]
            orders[len(part)] = order[keys[order].sort(stable=True)[1]]
    return _mapped(result, lambda part: _in_order(part, orders[len(part)].tolist()))


def shuffling_its_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function, to see whether the training depends on the order of its rows."""
    own = random.Random(0)

    @functools.wraps(function)
    def shuffling(*args: Any, **kwargs: Any) -> Any:
        order_of = functools.cache(lambda count: own.sample(range(count), count))
        return _mapped(function(*args, **kwargs), lambda part: _in_order(part, order_of(len(part))))

    return shuffling


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change each part that has rows."""
    if isinstance(value, tuple):
        parts = [_mapped(part, change) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    if type(value) is dict:
        return {key: _mapped(value[key], change) for key in value}
    arrays = torch.Tensor, getattr(sys.modules.get("numpy"), "ndarray", torch.Tensor)
    is_array = (
        isinstance(value, arrays) and getattr(value, "layout", torch.strided) == torch.strided
    )
    return change(value) if type(value) is list or (is_array and value.ndim) else value


def _in_order(rows: Any, order: list[int]) -> Any:
    return [rows[index] for index in order] if isinstance(rows, list) else rows[order,]
