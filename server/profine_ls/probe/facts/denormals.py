"""Finds denormal floats in what optimizers update. Many processors are far slower with them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from ..queries import parameters_of

_SAMPLED = 2048  # This many elements of each tensor are looked at.
_LEAST_SHARE = 0.01


def have_denormals(optimizers: Iterable[Any]) -> bool:
    found = total = 0.0
    for tensor in _tensors_of(optimizers):
        flat = tensor.view(-1)
        sample = flat[:: (len(flat) // _SAMPLED) | 1]
        found += int(_are_denormal(sample).sum()) / len(sample) * len(flat)
        total += len(flat)
    return found > _LEAST_SHARE * total


def flush_denormals(optimizers: Iterable[Any]) -> None:
    for tensor in _tensors_of(optimizers):
        tensor.masked_fill_(_are_denormal(tensor), 0)
    torch.set_flush_denormal(True)


def _are_denormal(tensor: Any) -> Any:
    return (tensor != 0) & (tensor.abs() < torch.finfo(tensor.dtype).tiny)


def _tensors_of(optimizers: Iterable[Any]) -> list[Any]:
    """Return the parameters and the state that the CPU computes on in float32 or float64."""
    held = []
    for optimizer in optimizers:
        held += parameters_of(optimizer)
        states = (state for state in list(optimizer.state.values()) if isinstance(state, dict))
        held += [value for state in states for value in list(state.values())]
    return [
        tensor.detach()
        for tensor in held
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.device.type == "cpu"
        if tensor.dtype in (torch.float32, torch.float64) and tensor.layout == torch.strided
        if tensor.numel() and tensor.is_contiguous()
    ]
