"""Enlarges every gradient, so that a limit which the first steps never reach takes effect."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..hooks.patching import wrap


def install(scale: float) -> None:
    def backward(original: Callable[..., Any], loss: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(loss * scale, *args, **kwargs)

    if scale != 1:
        wrap(torch.Tensor, "backward", backward)
