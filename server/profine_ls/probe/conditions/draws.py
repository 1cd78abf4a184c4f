"""Makes random numbers independent of a tensor's precision and memory layout.

From one seed, torch fills a 16-bit or channels-last tensor with other numbers than a plain one.
"""

from __future__ import annotations

from typing import Any

import torch

from ..hub.compiler import is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import hook
from .arithmetic import HALF_PRECISIONS


class Draws:
    def __init__(self) -> None:
        self.depend_on_format = False  # If so, a plain run draws other numbers than this one.

    def install(self) -> None:
        for name in ("rand", "randn", "rand_like", "randn_like"):
            hook(f"torch.{name}", self._like if name.endswith("_like") else self._create)
        for name in ("normal_", "uniform_", "bernoulli_", "exponential_"):
            hook(f"torch.Tensor.{name}", self._fill)

    def note(self, tensor: Any) -> None:
        if not is_compiling() and not _is_plain(tensor):
            self.depend_on_format = True

    def _create(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        dtype = kwargs.get("dtype")
        if dtype not in HALF_PRECISIONS or kwargs.get("requires_grad") or "out" in kwargs:
            return original(*args, **kwargs)
        drawn = original(*args, **{**kwargs, "dtype": torch.float32}).to(dtype)
        self.note(drawn)
        return drawn

    def _like(self, original: Function, input: Any, **kwargs: Any) -> Any:
        if _is_plain(input) or kwargs.get("requires_grad"):
            return original(input, **kwargs)
        self.note(input)
        drawn = original(_plain_like(input), **kwargs)
        return torch.empty_like(input, **kwargs).copy_(drawn)

    def _fill(self, original: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_plain(tensor):
            return original(tensor, *args, **kwargs)
        self.note(tensor)
        return tensor.copy_(original(_plain_like(tensor), *args, **kwargs))


def _is_plain(tensor: Any) -> bool:
    if tensor.layout != torch.strided:  # A sparse tensor has no contiguous form.
        return True
    return tensor.dtype not in HALF_PRECISIONS and bool(tensor.is_contiguous())


def _plain_like(tensor: Any) -> Any:
    dtype = torch.float32 if tensor.dtype in HALF_PRECISIONS else tensor.dtype
    return torch.empty_like(tensor, dtype=dtype, memory_format=torch.contiguous_format)
