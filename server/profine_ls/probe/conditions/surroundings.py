"""Disturbs the clock and the memory figures, so that a printed one cannot pass for a result."""

from __future__ import annotations

import time
from typing import Any, Callable

from torch.utils._pytree import tree_map_only

from ..hub.torch_hooks import hook

_DELAY_S, _FULLY_DELAYED_STEPS = 0.4, 8
# It is more than a control needs to move its weights.
_BALLAST_BYTES = 64 << 20


class Disturbance:
    def __init__(self, is_wanted: bool, steps: int) -> None:
        self._is_wanted, self._steps = is_wanted, steps
        self._ballast = b""

    def install(self) -> None:
        if self._is_wanted:
            self._ballast = b"\1" * _BALLAST_BYTES
            hook("torch._C._cuda_memoryStats", _tripled)

    def delay(self, step: int) -> None:
        """Sleep for a while. The later steps of a long run share as much as the first ones get."""
        if self._is_wanted:
            is_early = step <= _FULLY_DELAYED_STEPS
            time.sleep(_DELAY_S * (1 if is_early else _FULLY_DELAYED_STEPS / self._steps))


def _tripled(original: Callable[..., Any], *args: Any) -> Any:
    return tree_map_only(int, lambda amount: 3 * amount, original(*args))
