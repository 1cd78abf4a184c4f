"""Turns any result into named leaves: tensors of numbers, or texts that stand for the rest."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .state import MISSING

Leaves = dict[str, Any]

LAZY = "an iterator"
_MAX_DEPTH, _MAX_LEAVES = 6, 2000
_SEQUENCES = (list, tuple, deque)


def leaves_in(name: str, value: Any, known: Mapping[int, str]) -> Leaves:
    """Return the leaves of a value. An object that was there before the call gives its name."""
    return dict(itertools.islice(_leaves(name, value, known, 0), _MAX_LEAVES))


def as_tensor(value: Any) -> Any:
    """Return numbers in any regular form as one tensor, or else None."""
    if isinstance(value, torch.Tensor):
        value = value if value.layout == torch.strided else value.to_dense()
        return torch.view_as_real(value) if value.is_complex() else value
    if isinstance(value, (numbers.Integral, numbers.Real)):
        kind = (
            torch.int64 if isinstance(value, numbers.Integral) and abs(int(value)) < 2**62 else None
        )
        return torch.tensor(value, dtype=kind or torch.float64, device="cpu")
    if isinstance(value, _SEQUENCES):
        return _stacked(list(value))
    numpy = sys.modules.get("numpy")
    if numpy and (hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__")):
        array = numpy.array(value)
        if array.dtype.kind in "biuf":
            is_unsigned = array.dtype.kind == "u" and array.itemsize > 1
            return torch.from_numpy(array.astype("int64") if is_unsigned else array)
    return None


def _stacked(items: list[Any]) -> Any:
    if all(type(item) in (bool, int, float) for item in items):
        is_whole = all(type(item) is not float and abs(item) < 2**62 for item in items)
        return torch.tensor(items, dtype=torch.int64 if is_whole else torch.float64, device="cpu")
    tensors: list[Any] = []
    for item in items:
        # A tuple holds different things, such as inputs and labels, where a list holds rows.
        tensor = None if isinstance(item, tuple) and _is_record(item) else as_tensor(item)
        if tensor is None or (tensors and tensor.shape != tensors[0].shape):
            return None
        tensors.append(tensor.cpu())
    return torch.stack(tensors)


def _is_record(items: Any) -> bool:
    return any(not isinstance(item, numbers.Number) for item in items)


def _leaves(name: str, value: Any, known: Mapping[int, str], depth: int) -> Iterator[Any]:
    def of_parts(parts: Any) -> Iterator[Any]:
        for suffix, part in parts:
            yield from _leaves(f"{name}{suffix}", part, known, depth + 1)

    is_record = isinstance(value, tuple) and _is_record(value)
    if value is MISSING:
        yield name, "nothing"
    elif not is_record and (tensor := as_tensor(value)) is not None:
        yield name, tensor
    elif value is None or isinstance(value, (str, bytes, type, torch.dtype, torch.device, range)):
        yield name, repr(value)
    elif isinstance(value, Iterator):
        yield name, LAZY
    elif depth >= _MAX_DEPTH:
        yield name, f"a {type(value).__name__}"
    elif isinstance(value, (set, frozenset)):
        yield from _leaves(name, sorted(value, key=repr), known, depth + 1)
    elif isinstance(value, _SEQUENCES):
        yield from _of_rows(name, list(value), is_record) or of_parts(
            (f"[{position}]", item) for position, item in enumerate(value)
        )
    elif isinstance(value, Mapping):
        keys = sorted(value, key=repr)
        yield f"the keys of {name}", repr(keys)
        yield from of_parts((f"[entry {position}]", value[k]) for position, k in enumerate(keys))
    elif id(value) in known:
        yield name, f"the object {known[id(value)]}"
    elif hasattr(type(value), "tolist"):
        yield from _leaves(name, value.tolist(), known, depth + 1)
    else:
        yield name, f"a {type(value).__name__}"
        attributes = getattr(value, "__dict__", {}) if not callable(value) else {}
        yield from of_parts((f".{key}", part) for key, part in attributes.items())


def _of_rows(name: str, rows: list[Any], is_record: bool) -> list[tuple[str, Any]]:
    """Return the leaves of rows of unequal length, or nothing if these are no such rows."""
    tensors: list[Any] = [None if is_record or type(r) is tuple else as_tensor(r) for r in rows]
    if not tensors or any(tensor is None or not tensor.dim() for tensor in tensors):
        return []
    lengths = torch.tensor([len(tensor) for tensor in tensors], device="cpu")
    joined = torch.cat([tensor.flatten().cpu() for tensor in tensors])
    return [(f"the lengths in {name}", lengths), (name, joined)]
