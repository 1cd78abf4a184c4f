"""Measures the share of a batch that is padding, from attention masks and padding indices."""

from __future__ import annotations

import contextlib
import inspect
import sys
from typing import Any, Callable, NamedTuple

import torch

from ..frames import ProjectPaths
from ..hub.torch_hooks import MODULE, hook
from ..imports import ProjectFiles
from ..wire.training import Padding

# This gives the value that marks padding, by the argument's name.
_MASKS = {"attention_mask": 0, "src_key_padding_mask": 1, "key_padding_mask": 1}
_MAX_BATCHES = 32


class _Batch(NamedTuple):
    place: tuple[str, int]
    values: Any
    padding: int


class PaddingWatcher:
    """Keeps masks and computes nothing until `summary`, since these steps are watched for reads."""

    def __init__(self, files: ProjectFiles) -> None:
        self._paths = ProjectPaths(files)
        self._masks: list[_Batch] = []
        self._tokens: list[_Batch] = []
        self._parameters: dict[type, list[str]] = {}
        self._mask_is_known = False  # If so, an enclosing module has been given the mask.
        self._undo: Callable[[], None] = lambda: None

    def start(self) -> None:
        self._undo = hook(f"{MODULE}._call_impl", self._call)

    def summary(self) -> Padding | None:
        self._undo()
        batches = self._masks or self._tokens
        slots = slots_at_longest = used = 0
        for batch in batches:
            lengths = (batch.values != batch.padding).sum(dim=1).tolist()
            used += sum(lengths)
            slots += batch.values.numel()
            slots_at_longest += len(lengths) * max(lengths, default=0)
        if not 0 < used < slots or not batches[0].place[0]:
            return None
        shares = 1 - used / slots, 1 - used / slots_at_longest
        return Padding(*batches[0].place, *shares, len(batches))

    def _call(self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        was_known = self._mask_is_known
        if not was_known and torch.is_grad_enabled():
            # An exception would be raised inside the script.
            with contextlib.suppress(Exception), torch._C.DisableTorchFunction():
                self._see(module, args, kwargs)
        try:
            return original(module, *args, **kwargs)
        finally:
            self._mask_is_known = was_known

    def _see(self, module: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if type(module) not in self._parameters:
            self._parameters[type(module)] = list(inspect.signature(module.forward).parameters)
        given = {**dict(zip(self._parameters[type(module)], args)), **kwargs}
        for name, padding in _MASKS.items():
            if self._keep(self._masks, given.get(name), padding):
                self._mask_is_known = True
                return
        if isinstance(module, torch.nn.Embedding) and module.padding_idx is not None:
            self._keep(self._tokens, given["input"], module.padding_idx)

    def _keep(self, batches: list[_Batch], values: Any, padding: int) -> bool:
        # A mask of floats is added to the scores, and means something else.
        if not torch.is_tensor(values) or values.dim() != 2 or values.is_floating_point():
            return False
        if len(batches) < _MAX_BATCHES and not (batches and batches[-1].values is values):
            batches.append(_Batch(self._paths.running_line(sys._getframe()), values, padding))
        return True
