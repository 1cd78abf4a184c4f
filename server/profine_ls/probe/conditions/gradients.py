"""Scales up every gradient, so that a clipping limit acts even in the first steps."""

from __future__ import annotations

from typing import Any, Callable

from ..hub.torch_hooks import hook


def install(scale: float) -> None:
    def backward(original: Callable[..., Any], loss: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(loss * scale, *args, **kwargs)

    if scale != 1:
        hook("torch.Tensor.backward", backward)
