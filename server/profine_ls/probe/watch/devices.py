"""Clocks, memory and names for the device that trains."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
import time
from typing import Any

import torch


class Unsupported(Exception):
    """The script cannot be measured truthfully."""


class Device:
    """A CPU, where work is done when a call returns."""

    def __init__(self, device: Any) -> None:
        self.device = device

    def mark(self) -> Any:
        return time.perf_counter()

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

    def peak_memory(self) -> int | None:
        if sys.platform == "win32":
            return None
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    def memory_share(self) -> float | None:
        peak = Device.peak_memory(self)
        if peak is None:
            return None
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
            total = min(total, int(limit.read()))
        return peak / total


class Cuda(Device):
    """Timed with events, so that the host keeps running ahead as it does unobserved."""

    def mark(self) -> Any:
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self.device))
        return event

    def elapsed_ms(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(start.elapsed_time(end))

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def name(self) -> str | None:
        return str(torch.cuda.get_device_name(self.device))

    def peak_memory(self) -> int | None:
        return int(torch.cuda.max_memory_allocated(self.device))

    def memory_share(self) -> float | None:
        free, total = torch.cuda.mem_get_info(self.device)
        used = max(torch.cuda.max_memory_reserved(self.device), total - free)
        return float(max(used / total, super().memory_share() or 0))


def device_of(tensor: Any) -> Device:
    device = tensor.device if isinstance(tensor, torch.Tensor) else torch.device("cpu")
    if device.type == "cuda":
        return Cuda(device)
    if device.type == "cpu":
        return Device(device)
    raise Unsupported(
        f"The script trains on a device of type {device.type}, whose work Profine cannot trace. "
        "Run it on a CPU or a CUDA GPU."
    )
