"""Times Apple's GPUs, which torch's profiler does not trace."""

from __future__ import annotations

from typing import Any

import torch

from .torch_device import Device


class Mps(Device):
    """Times steps on the host, with a synchronization at the end of each."""

    is_traced = False

    def mark(self) -> Any:
        self.synchronize()
        return super().mark()

    def synchronize(self) -> None:
        torch.mps.synchronize()

    def name(self) -> str | None:
        return "Apple MPS"

    def peak_memory(self) -> int | None:
        return None  # Torch keeps no peak, and the process's own leaves out the GPU's buffers.
