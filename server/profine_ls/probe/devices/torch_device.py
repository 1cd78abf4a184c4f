"""Clocks, memory and names for the device that trains."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from typing import Any

import torch

from ..clock import now


class Unsupported(Exception):
    """Raised when the script cannot be measured truthfully."""


class Device:
    """Stands for a CPU, where work is done when a call returns. Other devices subclass it."""

    is_traced = True  # Torch's profiler can trace this device.

    def __init__(self, device: Any) -> None:
        self.device = device

    def mark(self) -> Any:
        return now()

    def has_reached(self, mark: Any) -> bool:
        return True

    def elapsed_ms(self, start: Any, end: Any) -> float:
        return float(end - start) * 1000

    def synchronize(self) -> None:
        """Wait for queued work."""

    def name(self) -> str | None:
        with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as info:
            for line in info:
                if line.startswith("model name"):
                    return line.partition(":")[2].strip()
        return platform.machine() or None

    def capability(self) -> float | None:
        return None

    def peak_memory(self) -> int | None:
        if sys.platform == "win32":
            return None
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    def reserved_memory(self) -> int | None:
        return None

    def total_memory(self) -> int | None:
        if sys.platform == "win32":
            return None
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
            total = min(total, int(limit.read()))
        return total

    def available_memory(self) -> int | None:
        """Return the bytes that this process holds or could still take, beside other processes."""
        return self.total_memory()

    def memory_share(self) -> float | None:
        """Return the share of the device's memory that this process has needed."""
        needed, total = self.reserved_memory() or self.peak_memory(), self.total_memory()
        return needed / total if needed and total else None

    def forget_peak(self) -> None:
        """Count the peak memory from now on, if the device can."""

    def forget_tuning(self) -> None:
        """Leave the memory that the first step's kernel autotuning took out of the peak."""

    def other_users(self, ranks: int) -> int:
        return 0


def is_xla(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and tensor.device.type == "xla"
