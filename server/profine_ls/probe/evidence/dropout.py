"""Switches dropout off while noting how much of it was asked for.

Fused kernels draw other masks, so gradients can be compared only without it.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, Callable

import torch

from ..hooks.compiler import is_compiling
from ..hooks.patching import wrap
from .draws import Draws

Function = Callable[..., Any]


class DropoutRecorder:
    def __init__(self, draws: Draws) -> None:
        self._draws = draws
        self._requests: Counter[str] = Counter()

    def install(self) -> None:
        functional = torch.nn.functional
        for name in ("dropout", "dropout1d", "dropout2d", "dropout3d"):
            wrap(functional, name, self._functional)
        wrap(torch, "dropout", self._primitive)
        wrap(functional, "scaled_dot_product_attention", self._attention)
        for recurrent in (torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU):
            wrap(recurrent, "forward", self._recurrent)

    def take(self) -> dict[str, int]:
        requests, self._requests = self._requests, Counter()
        return dict(requests)

    def _note(self, probability: float, elements: int) -> None:
        # Activation checkpointing asks again during the backward pass.
        if not is_compiling() and probability and torch._C._current_graph_task_id() == -1:
            self._requests[f"{float(probability):.6g}"] += int(elements)

    def _functional(
        self, _: Function, input: Any, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Any:
        self._note(p if training else 0.0, input.numel())
        if p and training:
            self._draws.note(input)
        return input if inplace or not (p and training) else input.clone()

    def _primitive(self, original: Function, input: Any, p: float, train: bool) -> Any:
        return self._functional(original, input, p, train)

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
        return original(query, key, value, attn_mask, 0.0, *args, **kwargs)

    def _recurrent(self, original: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
        probability, module.dropout = module.dropout, 0.0
        self._note(probability if module.training else 0.0, module.num_layers - 1)
        try:
            return original(module, *args, **kwargs)
        finally:
            module.dropout = probability
