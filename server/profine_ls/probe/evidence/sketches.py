"""A few numbers that stand for a tensor of any size.

A sketch is linear, and the distance between two sketches estimates that between their tensors.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from ..hooks.queries import finite
from ..wire.results import TensorSketch

_WIDTH = 32
_CHUNK = 1 << 20


class Sketcher:
    def __init__(self) -> None:
        self._signs: dict[Any, Any] = {}

    def sketch(self, tensor: Any) -> TensorSketch:
        with torch.no_grad():
            flat = _plain(tensor).reshape(-1)
            total = torch.zeros(_WIDTH, dtype=torch.float64, device=flat.device)
            for index, chunk in enumerate(flat.split(_CHUNK)):
                offset = index * 7919 % _CHUNK  # other signs for each chunk
                signed = chunk.double() * self._signs_on(flat.device)[offset : offset + len(chunk)]
                padded = torch.cat([signed, signed.new_zeros(-len(signed) % _WIDTH)])
                total += padded.view(-1, _WIDTH).sum(0)
        values = [finite(value) for value in total.tolist()]
        return TensorSketch(size=len(flat), rank=tensor.dim(), values=values)

    def _signs_on(self, device: Any) -> Any:
        if device not in self._signs:
            generator = torch.Generator().manual_seed(0)  # leaves the script's generator alone
            bits = torch.randint(2, (2 * _CHUNK,), generator=generator, device="cpu")
            self._signs[device] = (2 * bits - 1).to(device, torch.int8)
        return self._signs[device]


def difference(after: TensorSketch, before: TensorSketch) -> TensorSketch:
    pairs = zip(after.values, before.values)
    return replace(after, values=[None if a is None or b is None else a - b for a, b in pairs])


def _plain(tensor: Any) -> Any:
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):  # sharded
        tensor = tensor.to_local()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
