"""Stands between a script and cuDNN's settings."""

from __future__ import annotations

from typing import Callable

import torch

from .patching import wrap


def intercept_setting(name: str, replacement: Callable[..., None]) -> None:
    """`name` is an attribute of `torch.backends.cudnn`, whose setter `replacement` wraps."""
    setter = f"_set_cudnn_{name}"
    wrap(torch._C, setter, replacement)
    # The attribute has kept its own reference to the function.
    vars(type(torch.backends.cudnn))[name].setter = getattr(torch._C, setter)
