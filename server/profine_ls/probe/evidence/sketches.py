"""Reduces a tensor of any size to a sketch of a few numbers.

A sketch is linear, and the distance between two sketches estimates that between their tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from ..queries import finite
from ..wire.evidence import TensorSketch

_WIDTH = 32
_CHUNK = 1 << 20
_MAX_ROWS = 64


class Sketcher:
    def __init__(self) -> None:
        self._signs: dict[Any, Any] = {}

    def sketch(self, tensor: Any) -> TensorSketch:
        with torch.no_grad(), torch._C.DisableTorchFunction():
            flat = _plain(tensor).reshape(-1)
            total = torch.zeros(_WIDTH, dtype=torch.float64, device=flat.device)
            for index, chunk in enumerate(flat.split(_CHUNK)):
                offset = index * 7919 % _CHUNK  # Each chunk gets other signs.
                signed = chunk.double() * self._signs_on(flat.device)[offset : offset + len(chunk)]
                padded = torch.cat([signed, signed.new_zeros(-len(signed) % _WIDTH)])
                total += padded.view(-1, _WIDTH).sum(0)
        values = [finite(value) for value in total.tolist()]
        return TensorSketch(size=len(flat), rank=tensor.dim(), values=values)

    def sketch_all(self, values: Sequence[Any]) -> TensorSketch:
        """Sketch several tensors or numbers as if they were one tensor."""
        total, size = [0.0] * _WIDTH, 0
        for number, value in enumerate(values):
            is_tensor = isinstance(value, torch.Tensor)
            part = self.sketch(value if is_tensor else torch.tensor(value, dtype=torch.float64))
            size += part.size
            for index, amount in enumerate(part.values):  # The rotation makes their order count.
                total[(index + number) % _WIDTH] += amount or 0.0
        return TensorSketch(size, rank=1, values=[finite(amount) for amount in total])

    def rows(self, tensor: Any) -> list[float]:
        """Return one number for each of the first samples."""
        with torch.no_grad(), torch._C.DisableTorchFunction():
            rows = _plain(tensor)[:_MAX_ROWS].unsqueeze(-1).flatten(1)[:, :_CHUNK].double()
            weights = torch.arange(1, rows.shape[1] + 1, device=rows.device).double().sin()
            return [finite(value) or 0.0 for value in (rows * weights).sum(1).tolist()]

    def _signs_on(self, device: Any) -> Any:
        if device not in self._signs:
            generator = torch.Generator().manual_seed(0)  # The script's generator is untouched.
            bits = torch.randint(2, (2 * _CHUNK,), generator=generator, device="cpu")
            self._signs[device] = (2 * bits - 1).to(device, torch.int8)
        return self._signs[device]


def difference(after: TensorSketch, before: TensorSketch) -> TensorSketch:
    pairs = zip(after.values, before.values)
    return replace(after, values=[None if a is None or b is None else a - b for a, b in pairs])


def is_readable(value: Any) -> bool:
    """Return whether the value is a tensor with data, unlike those of a tracer or of `vmap`."""
    if not isinstance(value, torch.Tensor):
        return False
    is_real = type(value) in (torch.Tensor, torch.nn.Parameter) or hasattr(value, "to_local")
    return is_real and not (
        value.is_meta
        or value.is_quantized
        or value.is_nested
        or torch._C._functorch.is_functorch_wrapped_tensor(value)
    )


def first_tensor(tree: Any) -> Any:
    return next(
        (leaf for leaf in tree_flatten(tree)[0] if is_readable(leaf) and leaf.numel()), None
    )


def describe_format(tensor: Any) -> str:
    return f"{list(tensor.shape)} {str(tensor.dtype).replace('torch.', '')}"


def _plain(tensor: Any) -> Any:
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):  # A sharded tensor holds only this rank's part.
        tensor = tensor.to_local()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
