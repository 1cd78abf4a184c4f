"""Makes a run a control: its weights are moved as far as rounding would move them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

import torch

from ..hub.compiler import is_compiling
from ..hub.torch_hooks import MODULE, hook

_PIECE = 1 << 20


class Perturbation:
    """Perturbs weights before their first use, and again before their first update.

    The second covers those that no module holds, and those that were loaded in between.
    """

    def __init__(self, size: float) -> None:
        self._size = size  # It is relative to each weight, and 0 unless the run is a control.
        self._used: set[int] = set()
        self._updated: set[int] = set()
        self._generator = torch.Generator().manual_seed(0)  # The script's generator is untouched.

    def install(self) -> None:
        if self._size:
            hook(f"{MODULE}.__call__", self._call)

    def before_update(self, parameters: Iterable[Any]) -> None:
        if self._size:
            self._move(parameters, self._updated)

    def _call(self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            self._move(module.parameters(), self._used)
        return original(module, *args, **kwargs)

    def _move(self, parameters: Iterable[Any], moved: set[int]) -> None:
        for parameter in parameters:
            if id(parameter) in moved or torch.nn.parameter.is_lazy(parameter):
                continue
            moved.add(id(parameter))
            weights = parameter.data
            if hasattr(weights, "to_local"):  # A sharded tensor holds only this rank's part.
                weights = weights.to_local()
            if weights.is_floating_point() and weights.numel():
                self._add_noise(torch.atleast_1d(weights))

    def _add_noise(self, weights: Any) -> None:
        """Add the noise on the host and in pieces, so that a control takes no more memory."""
        # Less than half of the last bit would round away.
        size = max(self._size, torch.finfo(weights.dtype).eps / 2)
        for piece in weights.split(max(1, _PIECE * len(weights) // weights.numel())):
            moved = piece.cpu()
            noise = torch.rand(piece.shape, generator=self._generator, device="cpu")
            piece.copy_(moved + moved * (size * (2 * noise - 1)))
