"""Changes the learning rates for the length of each update. The script never sees the change."""

from __future__ import annotations

import struct
from typing import Any

import torch

from ..hub.torch_hooks import around_updates


class Rates:
    """Scales each learning rate, and rounds it to float32 as a CUDA graph holds it."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._depth = 0  # An optimizer may call another.
        # Each entry holds a parameter group, its own rate and the rate in use.
        self._changed: list[tuple[dict[str, Any], Any, Any]] = []

    def install(self) -> None:
        around_updates(self._change, self._restore)

    def _change(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        for group in optimizer.param_groups:
            rate = group.get("lr")
            if isinstance(rate, (int, float, torch.Tensor)):
                group["lr"] = _in_float32(rate * self._scale)
                self._changed.append((group, rate, group["lr"]))

    def _restore(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._depth -= 1
        while self._changed and not self._depth:
            group, rate, in_use = self._changed.pop()
            if group["lr"] is in_use:  # Otherwise, the optimizer has set its own.
                group["lr"] = rate


def _in_float32(rate: Any) -> Any:
    if isinstance(rate, torch.Tensor):  # A fused kernel gets it in float32 anyway.
        return rate
    return struct.unpack("f", struct.pack("f", rate))[0]
