"""Takes the host's random numbers from the GPU's generator.

Noise that one side draws on the host, and the other on the GPU, is then the same. It is this way
round because a CUDA graph can draw only on the GPU.
"""

from __future__ import annotations

import os
import threading
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map_only

from ..hub.compiler import is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import BATCHES, RANDOM_FUNCTIONS, RANDOM_METHODS, hook

_HOST_OPTIONS = ("device", "pin_memory", "requires_grad")


class OneGenerator:
    def __init__(self) -> None:
        self._trainer = os.getpid(), threading.get_ident()
        self._loading = 0
        self._device: Any = None

    def install(self) -> None:
        for name in RANDOM_FUNCTIONS:
            hook(f"torch.{name}", self._draw)
        for name in RANDOM_METHODS:
            hook(f"torch.Tensor.{name}", self._draw)
        for name in ("__init__", "__next__"):
            hook(f"{BATCHES}.{name}", self._load)

    def _load(self, original: Function, *args: Any) -> Any:
        """Leave a dataset's draws on the host, so that they do not depend on its workers."""
        self._loading += 1
        try:
            return original(*args)
        finally:
            self._loading -= 1

    def _draw(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        tensors = [x for x in tree_flatten((args, kwargs))[0] if isinstance(x, torch.Tensor)]
        home = kwargs.get("device") or (tensors[0] if tensors else torch.empty(0)).device
        is_own = kwargs.get("generator") is not None or "out" in kwargs
        is_trainer = is_compiling() or self._trainer == (os.getpid(), threading.get_ident())
        if str(home) != "cpu" or is_own or self._loading or not is_trainer:
            return original(*args, **kwargs)
        device = self._training_device()
        options = {name: value for name, value in kwargs.items() if name not in _HOST_OPTIONS}
        moved, options = tree_map_only(torch.Tensor, lambda x: x.to(device), (args, options))
        drawn = original(*moved, **options, **({} if tensors else {"device": device}))
        if moved and drawn is moved[0]:
            return args[0].copy_(drawn)
        return drawn.cpu().requires_grad_() if kwargs.get("requires_grad") else drawn.cpu()

    def _training_device(self) -> Any:
        if self._device is None and not is_compiling():
            fullest = max(range(torch.cuda.device_count()), key=torch.cuda.memory_allocated)
            if torch.cuda.memory_allocated(fullest):
                self._device = torch.device("cuda", fullest)
        return self._device or "cuda"
