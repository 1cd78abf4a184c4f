"""Trains on a few samples of each batch, where all of them would not fit in memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map_only

from ..hub.compiler import is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import BATCHES, MODULE, hook
from ..queries import is_in_backward
from ..wire.jobs import Cut
from .loading import SeededIndex

# Float64 takes four times the memory of bfloat16, and has no fused attention.
_KEPT_PART = 1 / 8
_FEWEST, _MOST = 2, 8  # BatchNorm needs two.


class FewSamples:
    def __init__(self, cut: Cut | None) -> None:
        self.whole_size: int | None = None  # This is the size of the first batch that was cut.
        self._cut, self._kept = cut, _FEWEST
        self._is_inside = False

    def install(self) -> None:
        if self._cut == "loader":
            hook(f"{BATCHES}._next_index", lambda original, it: self._few(original(it)))
        elif self._cut == "model":
            hook(f"{MODULE}.__call__", self._call)

    def _keeps(self, size: int) -> int:
        if self.whole_size is None and size > _FEWEST:
            self.whole_size, self._kept = size, min(max(_FEWEST, int(size * _KEPT_PART)), _MOST)
        return self._kept

    def _few(self, indices: Any) -> Any:
        if isinstance(indices, SeededIndex):
            return replace(indices, index=self._few(indices.index))
        return indices[: self._keeps(len(indices))] if isinstance(indices, list) else indices

    def _call(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call the model on the first rows only, and repeat its output to fit the labels."""
        if self._is_inside or next(module.parameters(), None) is None:
            return original(module, *args, **kwargs)
        leaves = tree_flatten((args, kwargs))[0]
        size = next((len(x) for x in leaves if isinstance(x, torch.Tensor) and x.dim()), 0)
        kept = min(size, self._keeps(size))
        # Activation checkpointing calls the inner layers again, with inputs that were cut already.
        if not is_compiling() and is_in_backward() and size != self.whole_size:
            kept = size
        self._is_inside = True
        try:
            args, kwargs = _with_rows((args, kwargs), size, kept)
            return _with_rows(original(module, *args, **kwargs), kept, size)
        finally:
            self._is_inside = False


def _with_rows(values: Any, present: int, wanted: int) -> Any:
    def change(tensor: Any) -> Any:
        if not tensor.dim() or len(tensor) != present:
            return tensor
        return tensor[torch.arange(wanted, device=tensor.device) % present]

    return values if present == wanted else tree_map_only(torch.Tensor, change, values)
