"""Keeps a run of the check within its memory."""

from __future__ import annotations

import threading
import time
from typing import Callable

import torch

from ..devices.torch_device import Device

_POLL_S = 0.02


def watch_memory(limit_bytes: int, on_gpu: bool, on_excess: Callable[[], None]) -> None:
    def peak_bytes() -> int:
        if on_gpu:
            return torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
        return Device(torch.device("cpu")).peak_memory() or 0

    def watch() -> None:
        while peak_bytes() <= limit_bytes:
            time.sleep(_POLL_S)
        on_excess()

    threading.Thread(target=watch, daemon=True).start()
