"""Makes the arguments that a target's description asks for."""

from __future__ import annotations

import base64
import builtins
import io
import math
import os
import pickle
import re
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map

from ..facts.arguments import type_name
from ..wire.credentials import MASKED, is_credential
from ..wire.masking import Mask
from ..wire.targets import Arguments, TensorSpec, Value
from .loading import Loader
from .problems import Problem, blamed_on

Call = tuple[tuple[Any, ...], dict[str, Any]]

_MAX_SHOWN_CHARACTERS = 60


class Maker:
    def __init__(
        self, scope: dict[str, Any], loader: Loader, dims: dict[str, int], device: Any
    ) -> None:
        self.loader, self.dims, self.device = loader, dict(dims), device
        self._scope = scope

    def call(self, arguments: Arguments, flag: str) -> Call:
        positional, named = arguments.positional, arguments.named
        return (
            tuple(self.value(v, f"{flag} number {n}") for n, v in enumerate(positional, 1)),
            {name: self.value(value, f"{flag} {name}") for name, value in named.items()},
        )

    def value(self, given: Value, name: str) -> Any:
        kind = given.kind
        if given.tensor is not None:
            return self.tensor(given.tensor)
        if kind == "list":
            return [self.value(item, name) for item in given.items]
        if kind == "dict":
            return {key: self.value(entry, name) for key, entry in given.entries.items()}
        if kind in ("python", "word"):
            if kind == "word" and not self._is_name(given.text):
                return given.text
            with blamed_on(f"{name}: {given.text} could not be evaluated"):
                return eval(given.text, self.scope())
        if kind == "pickle":
            with blamed_on(f"The profile's {given.text} could not be rebuilt", f"Give {name}."):
                return _Unpickler(base64.b64decode(given.pickle), self).load()
        if kind == "missing":
            cause = f"The profile could not record an argument of type {given.text}"
            raise Problem(f"{cause}. Give {name}.")
        return given.literal

    def scope(self) -> dict[str, Any]:
        """Return the names that an expression can use."""
        usual = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "device": self.device}
        return {**usual, **self._scope, **self.dims}

    def tensor(self, spec: TensorSpec) -> Any:
        shape = [self._size(size) for size in spec.shape]
        dtype, low, high = getattr(torch, spec.dtype), spec.low, spec.high
        if not (dtype.is_floating_point or dtype.is_complex):
            low, high = (0, 1) if low is None or high is None else (math.ceil(low), int(high))
            return torch.randint(low, high + 1, shape, device=self.device).to(dtype)
        if low is None or high is None:
            values = torch.randn(shape, dtype=dtype, device=self.device)
        elif spec.std is None or spec.mean is None:
            values = torch.rand(shape, device=self.device) * (high - low) + low
        else:
            values = torch.randn(shape, device=self.device) * spec.std + spec.mean
            values = values.clamp(low, high)
        return values.to(dtype).requires_grad_(spec.requires_grad)

    def _size(self, size: int | str) -> int:
        if isinstance(size, int):
            return size
        if size not in self.dims:
            raise Problem(f"The dimension {size} has no size. Give one with --dim {size}=N.")
        return self.dims[size]

    def _is_name(self, text: str) -> bool:
        first, rest = re.match(r"(\w+)(.*)", text).groups()  # type: ignore[union-attr]
        # A bare `sum` or `max` is an option's value far more often than the built-in function.
        return first in self.scope() or (bool(rest) and hasattr(builtins, first) and "." in rest)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, maker: Maker) -> None:
        super().__init__(io.BytesIO(data))
        self._maker = maker

    def find_class(self, module: str, name: str) -> Any:
        if module in ("__main__", "__mp_main__"):
            module = self._maker.loader.from_script(name.partition(".")[0]).__name__
        return super().find_class(module, name)

    def persistent_load(self, pid: Any) -> Any:
        kind, *parts = pid
        if kind in ("str", "bytes"):
            text = "".join(part if isinstance(part, str) else _variable(*part) for part in parts)
            return text if kind == "str" else text.encode()
        if kind == "device":
            return torch.device("cpu") if parts[0] == "cpu" else self._maker.device
        if kind == "module":
            args, kwargs = self._maker.call(
                _arguments_from(parts[1]), f"--init for {parts[0].__name__}:"
            )
            return parts[0](*args, **kwargs)
        tensor = self._maker.tensor(TensorSpec(**parts[0]))
        if kind == "parameter":
            return torch.nn.Parameter(tensor.detach(), tensor.requires_grad)
        return tensor


def _variable(name: str, is_secret: bool) -> str:
    """Return a variable's value, or a placeholder for a credential that is not set.

    A module can do without a credential, but another value may decide what it computes.
    """
    if name not in os.environ and not is_secret:
        raise Problem(
            f"The profile's arguments hold the variable {name}, whose value is not stored. Set it, "
            "and for Modal list it in `variables` in [tool.profine.modal]."
        )
    return os.environ.get(name, MASKED)


def _arguments_from(stored: dict[str, Any]) -> Arguments:
    def value(given: dict[str, Any]) -> Value:
        spec = given.get("tensor")
        return Value(**{**given, "tensor": TensorSpec(**spec) if spec else None})

    named = {name: value(given) for name, given in stored["named"].items()}
    return Arguments(list(map(value, stored["positional"])), named)


def tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in tree_flatten(value)[0] if isinstance(leaf, torch.Tensor)]


def batch_of(call: Call) -> int | None:
    """Return the first dimension of the first tensor, or else the length of the first list."""
    sizes = [len(tensor) for tensor in tensors_in(call) if tensor.dim()]
    lists = [len(value) for value in (*call[0], *call[1].values()) if isinstance(value, list)]
    return next(iter(sizes or lists), None)


def with_batch(value: Any, old: int, new: int) -> Any:
    """Repeat or drop rows, so that everything that has `old` of them gets `new`."""
    rows = [index % old for index in range(new)]

    def resized(leaf: Any) -> Any:
        if not (isinstance(leaf, torch.Tensor) and leaf.dim() and len(leaf) == old):
            return leaf
        return leaf.detach()[rows].requires_grad_(leaf.requires_grad)

    if isinstance(value, list) and len(value) == old and not tensors_in(value):
        return [value[row] for row in rows]
    return tree_map(resized, value)


def shown(call: Call) -> str:
    named = (f"{name}={_shown(value, name)}" for name, value in call[1].items())
    return ", ".join([*map(_shown, call[0]), *named])


def _shown(value: Any, name: str = "") -> str:
    if isinstance(value, str) and is_credential(str(name), value):
        return repr(MASKED)
    if isinstance(value, torch.Tensor):
        return f"{type_name(value.dtype)}{list(value.shape)}"
    if type(value) in (list, tuple) and tensors_in(value):
        return f"[{shown((value, {}))}]"
    if type(value) is dict and tensors_in(value):
        return f"{{{shown(((), value))}}}"
    is_plain = value is None or type(value) in (bool, int, float, str, list, tuple)
    # An object may hold secrets, or print at any length.
    text = (
        Mask()(repr(value)) if is_plain else getattr(value, "__name__", f"<{type(value).__name__}>")
    )
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else f"<{type(value).__name__}>"
