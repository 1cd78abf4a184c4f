"""Replaces dropout by a fixed factor that depends on its rate, and notes where it was asked for.

Fused kernels and other shapes draw other masks. With a factor, gradients still show where dropout
acts, how strongly, and in which mode.
"""

from __future__ import annotations

import math
import sys
from collections import Counter
from functools import partial
from typing import Any

import torch

from ..frames import frames_from
from ..hub.compiler import is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import hook
from ..queries import is_in_backward
from ..wire.evidence import DropoutUse
from .draws import Draws

# The factor is 1 minus this share of the rate.
_OF_ELEMENTS, _OF_CHANNELS = 0.5, 0.25


class DropoutRecorder:
    def __init__(self, draws: Draws) -> None:
        self._draws = draws
        self._elements: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._is_counting = True
        self.was_recorded = False  # If so, a traced graph holds the factor for good.

    def install(self) -> None:
        hook("torch.nn.functional.dropout", partial(self._functional, _OF_ELEMENTS))
        for name in ("dropout1d", "dropout2d", "dropout3d"):
            hook(f"torch.nn.functional.{name}", partial(self._functional, _OF_CHANNELS))
        hook("torch.dropout", self._primitive)
        hook("torch.nn.functional.scaled_dot_product_attention", self._attention)
        for recurrent in ("RNN", "LSTM", "GRU"):
            hook(f"torch.nn.{recurrent}.forward", self._recurrent)

    def start_counting(self) -> None:
        self._elements, self._calls, self._is_counting = Counter(), Counter(), True

    def stop_counting(self) -> DropoutUse:
        self._is_counting = False
        return DropoutUse(dict(self._elements), dict(self._calls))

    def _note(self, probability: float, elements: int) -> None:
        if is_compiling() or not probability:
            return
        self.was_recorded |= torch.jit.is_tracing()
        if not self._is_counting or is_in_backward():
            return
        rate = f"{float(probability):.6g}"
        self._elements[rate] += int(elements)
        self._calls[f"p={rate} in {_asking_class()}"] += 1

    def _functional(
        self,
        part: float,
        _: Function,
        input: Any,
        p: float = 0.5,
        training: bool = True,
        inplace: bool = False,
    ) -> Any:
        if not (p and training):
            return input
        self._note(p, input.numel())
        self._draws.note(input)
        return input.mul_(1 - part * p) if inplace else input * (1 - part * p)

    def _primitive(self, original: Function, input: Any, p: float, train: bool) -> Any:
        return self._functional(_OF_ELEMENTS, original, input, p, train)

    def _attention(
        self,
        original: Function,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if dropout_p and not is_compiling():
            self._note(dropout_p, math.prod(query.shape[:-1]) * key.shape[-2])
        output = original(query, key, value, attn_mask, 0.0, *args, **kwargs)
        return output * (1 - _OF_ELEMENTS * dropout_p) if dropout_p else output

    def _recurrent(self, original: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
        probability, module.dropout = module.dropout, 0.0
        self._note(probability if module.training else 0.0, module.num_layers - 1)
        try:
            return original(module, *args, **kwargs)
        finally:
            module.dropout = probability


def _asking_class() -> str:
    """Return the class name of the innermost running module that is not a dropout layer."""
    for frame in frames_from(sys._getframe()):
        owner = frame.f_locals.get("self") if frame.f_code.co_name == "forward" else None
        if owner is not None and not isinstance(owner, torch.nn.modules.dropout._DropoutNd):
            return type(owner).__name__
    return "a function"
