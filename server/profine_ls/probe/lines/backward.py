"""Keeps the backward pass on the thread that asks for it, while lines are being watched.

On a GPU, autograd has a thread of its own, which no trace function reaches. The lines of a custom
backward pass or of a hook would never be seen.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from ..hub.torch_hooks import hook


def keep_on_this_thread(is_watching: Callable[[], bool] = lambda: True) -> None:
    autograd = sys.modules["torch"].autograd

    def differentiate(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not is_watching():
            return original(*args, **kwargs)
        with autograd.set_multithreading_enabled(False):
            return original(*args, **kwargs)

    for name in ("backward", "grad"):
        hook(f"torch.autograd.{name}", differentiate)
