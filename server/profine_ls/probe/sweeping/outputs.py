"""Compares a runtime's outputs with eager ones, for the same weights and inputs."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..targets.built import RunnableTarget
from ..targets.values import tensors_in
from ..wire.results import OutputCheck

_FULL_PRECISION_RTOL, _REDUCED_PRECISION_RTOL = 2e-3, 5e-2
_HALF_TYPES = (torch.float16, torch.bfloat16)


def outputs_of(target: RunnableTarget, function: Callable[..., Any]) -> list[Any]:
    args, kwargs = target.inputs(target.calls[0])
    with torch.set_grad_enabled(target.backward), target.precision():
        output = function(*args, **kwargs)
    output = output() if callable(output) else output
    return [tensor.detach().to("cpu", copy=True) for tensor in tensors_in(output)]


def check(target: RunnableTarget, function: Any, runtime: str, rtol: float | None) -> OutputCheck:
    if target.kind == "steppable":
        return OutputCheck("unknown", "a step() cannot be repeated")
    expected = outputs_of(target, target.function)
    if not expected:
        return OutputCheck("unknown", "the target returns no tensor")
    is_reduced = runtime.startswith("autocast") or target.is_autocast
    if is_reduced or any(tensor.dtype in _HALF_TYPES for tensor in expected):
        rtol = rtol or _REDUCED_PRECISION_RTOL
    rtol = rtol or _FULL_PRECISION_RTOL
    if not _error(expected, outputs_of(target, target.function)) <= rtol / 10:
        return OutputCheck("unknown", "eager does not repeat its own outputs")
    actual = outputs_of(target, function)
    if [tensor.shape for tensor in actual] != [tensor.shape for tensor in expected]:
        return OutputCheck("different", "their number or shapes differ")
    error = _error(expected, actual)
    if error == float("inf"):
        return OutputCheck("different", "they differ in which values are finite")
    if not any(tensor.isfinite().any() for tensor in expected):
        return OutputCheck("unknown", "no eager output is finite")
    reason = f"the relative error is {error:.2g}, against a limit of {rtol:g}"
    return OutputCheck("same" if error <= rtol else "different", reason, error)


def _error(expected: list[Any], actual: list[Any]) -> float:
    """Return the largest relative error of any output, in the L2 norm."""
    if [tensor.shape for tensor in actual] != [tensor.shape for tensor in expected]:
        return float("inf")
    errors = [0.0]
    for pair in zip(expected, actual):
        ours, theirs = (
            x if x.is_complex() or x.dtype == torch.float64 else x.float() for x in pair
        )
        finite = ours.isfinite()
        if not torch.equal(finite, theirs.isfinite()):
            return float("inf")
        distance = float((ours - theirs).masked_fill_(~finite, 0).norm())
        errors.append(distance / (float(ours.masked_fill(~finite, 0).norm()) or 1.0))
    return max(errors)
