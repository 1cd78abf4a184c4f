"""Records the batches that the data loaders deliver, and how many workers they use."""

from __future__ import annotations

import hashlib
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_flatten

from ..hub.torch_hooks import BATCHES, hook

_MAX_BATCHES = 64
_MAX_ELEMENTS = 4096


class WorkerCounter:
    """Counts the loaders' workers, without adding work to a step."""

    def __init__(self) -> None:
        self.workers = 0  # This is the most that one loader started.
        self.persist = False

    def install(self) -> None:
        hook("torch.utils.data.dataloader._MultiProcessingDataLoaderIter.__init__", self._start)

    def _start(self, original: Callable[..., None], iterator: Any, loader: Any) -> None:
        self.workers = max(self.workers, loader.num_workers)
        self.persist = self.persist or loader.persistent_workers
        original(iterator, loader)


class BatchRecorder:
    def __init__(self) -> None:
        self.digests: list[str] = []

    def install(self) -> None:
        hook(f"{BATCHES}.__next__", self._next)

    def _next(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        batch = original(iterator)
        tensors = [leaf for leaf in tree_flatten(batch)[0] if isinstance(leaf, torch.Tensor)]
        dense = [tensor for tensor in tensors if tensor.layout == torch.strided]
        if dense and len(self.digests) < _MAX_BATCHES:
            parts = (t.reshape(-1)[:: 1 + t.numel() // _MAX_ELEMENTS].tolist() for t in dense)
            self.digests.append(hashlib.sha256(repr(list(parts)).encode()).hexdigest())
        return batch
