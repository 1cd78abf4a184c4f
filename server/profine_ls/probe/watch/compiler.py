"""What the probe needs from torch.compile, across torch versions."""

from __future__ import annotations

import sys
from typing import Callable

import torch

is_compiling: Callable[[], bool] = getattr(torch.compiler, "is_compiling", None) or getattr(
    torch._utils, "is_compiling", lambda: False
)


def force_eager(enabled: bool) -> None:
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        torch.compiler.set_stance("force_eager" if enabled else "default")
