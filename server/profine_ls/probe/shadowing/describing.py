"""Describes the values that a unit works on, for whoever rewrites it."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import torch

from ..wire.shadows import Calls, Value
from .capturing import Call, Captured, is_constant
from .state import names_in
from .values import as_tensor

_MAX_VALUES, _MAX_PARTS, _MAX_NUMBERS, _MAX_SAMPLE = 24, 4, 4_000_000, 200
_DESCRIBED_CALLS = 8


def described(captured: Captured) -> Calls:
    seen: dict[str, list[_Seen]] = {}
    for call in captured.calls[:: 1 + len(captured.calls) // _DESCRIBED_CALLS]:
        call.state.restore()
        for name, value in _named_values(call):
            seen.setdefault(name, []).append(_Seen(value))
    values = [_merged(name, each) for name, each in list(seen.items())[:_MAX_VALUES]]
    return Calls(captured.unit, len(captured.calls), captured.repeated, values)


def arguments_of(call: Call) -> str:
    variables = list(call.state.variables.items())[: 2 * _MAX_PARTS]
    return ", ".join(f"{name}: {_kind_of(value)}" for name, value in variables if _is_data(value))


class _Seen:
    def __init__(self, value: Any) -> None:
        self.kind, self.is_constant = _kind_of(value), is_constant(value)
        self.is_tensor, self.sample = torch.is_tensor(value), _sample_of(value)
        is_short = not isinstance(value, (list, tuple)) or len(value) <= _MAX_NUMBERS // 1000
        is_small = is_short and getattr(value, "nbytes", 0) <= 8 * _MAX_NUMBERS
        numbers = as_tensor(value) if is_small and not isinstance(value, bool) else None
        self.shape = list(value.shape) if self.is_tensor else []
        self.ends: list[float] = []
        self.padding: float = 0.0
        self.filler: int | None = None
        if numbers is not None and numbers.numel():
            self.ends = [float(end) for end in numbers.detach().double().aminmax()]
        if self.is_tensor and value.dim() == 2 and value.numel() and not value.is_floating_point():
            self.filler = int(value[0, -1])
            used = (value != self.filler).any(0).nonzero()
            self.padding = 1 - (int(used.max()) + 1) / value.shape[1] if len(used) else 0.0


def _merged(name: str, seen: Sequence[_Seen]) -> Value:
    kinds, ends = list(dict.fromkeys(each.kind for each in seen)), [e for s in seen for e in s.ends]
    description = " or ".join(kinds[:3]) + (" and others" if len(kinds) > 3 else "")
    if ends:
        low, high = f"{min(ends):.3g}", f"{max(ends):.3g}"
        description += f", always {low}" if low == high else f", from {low} to {high}"
    first, is_padded = seen[0], len({each.filler for each in seen}) == 1
    return Value(
        name,
        description,
        first.sample,
        is_tensor=all(each.is_tensor for each in seen),
        shape=first.shape,
        padding=sum(each.padding for each in seen) / len(seen) if is_padded else 0.0,
        filler=first.filler,
        is_constant=all(each.is_constant for each in seen),
    )


def _named_values(call: Call) -> Iterator[tuple[str, Any]]:
    """Yield the variables, and the attributes and globals that the code names."""
    names, variables = sorted(names_in(call.code)), call.state.variables
    used = {name: call.namespace[name] for name in names if name in call.namespace}
    found = variables if call.code.co_name == "<module>" else {**variables, **used, **variables}
    for name, value in found.items():
        if _is_data(value):
            yield name, value
            own = getattr(value, "__dict__", {})
            tables = [own, *(own.get(key, {}) for key in ("_parameters", "_buffers", "_modules"))]
            yield from ((f"{name}.{n}", t[n]) for n in names for t in tables if n in t)


def _is_data(value: Any) -> bool:
    return isinstance(value, torch.nn.Module) or not (callable(value) or type(value) is ModuleType)


def _kind_of(value: Any, depth: int = 0) -> str:
    name = type(value).__name__
    if torch.is_tensor(value):
        gradient = ", needs a gradient" if value.requires_grad else ""
        dtype = str(value.dtype).removeprefix("torch.")
        return f"{dtype} tensor {list(value.shape)} on {value.device.type}{gradient}"
    if isinstance(getattr(type(value), "shape", None), (property, type(type.__dict__["__name__"]))):
        return f"{getattr(value, 'dtype', '')} {name} {list(value.shape)}".strip()
    if isinstance(value, (str, bytes)):
        return name
    if isinstance(value, tuple) and len(value) <= _MAX_PARTS and depth < 2:
        return f"({', '.join(_kind_of(item, depth + 1) for item in value)})"
    if isinstance(value, (list, tuple, set, Mapping)):
        items = value.values() if isinstance(value, Mapping) else value
        first = f" such as {_kind_of(next(iter(items)), depth + 1)}" if items and depth < 2 else ""
        return f"{name} of {len(value):,}{first}"
    return name


def _sample_of(value: Any) -> str:
    if torch.is_tensor(value) or type(value).__name__ == "ndarray":
        value = value[(0,) * (value.ndim - 1)].reshape(-1)[:8].tolist() if all(value.shape) else []
    is_plain = is_constant(value) or isinstance(value, (list, tuple, dict, set))
    return reprlib.repr(value)[:_MAX_SAMPLE] if is_plain else ""
