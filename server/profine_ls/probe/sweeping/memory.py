"""Finds the peak memory of one measurement among several in a process."""

from __future__ import annotations

import contextlib
import gc
import re
from typing import Any

import torch


class PeakMemory:
    """Tracks peak GPU memory, or on a CPU the peak resident memory, which only Linux can reset."""

    def __init__(self, device: Any, has_own_allocator: bool) -> None:
        self._device, self._has_own_allocator = device, has_own_allocator
        self._on_gpu = device.type == "cuda"
        self._was_reset = False
        self._outside_torch = self._held_outside_torch()

    def reset(self) -> None:
        gc.collect()
        if self._on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self._device)
            return
        with contextlib.suppress(ImportError, OSError, AttributeError, TypeError):
            import ctypes

            # Otherwise, memory that the conversion freed would still count.
            ctypes.CDLL(None).malloc_trim(0)
        with contextlib.suppress(OSError), open("/proc/self/clear_refs", "w") as file:
            file.write("5")
            file.flush()
            self._was_reset = True

    def read(self, replays_graphs: bool) -> int | None:
        if not self._on_gpu:
            return _kilobytes("/proc/self/status", "VmHWM") if self._was_reset else None
        # A CUDA graph's memory shows only as reserved.
        peak = torch.cuda.max_memory_reserved if replays_graphs else torch.cuda.max_memory_allocated
        return int(peak(self._device)) + max(0, self._held_outside_torch() - self._outside_torch)

    def available(self) -> int | None:
        """Return the free bytes, or None on a GPU, where running out raises a harmless error."""
        if self._on_gpu or (free := _kilobytes("/proc/meminfo", "MemAvailable")) is None:
            return None
        with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
            return min(free, int(limit.read()) - (_kilobytes("/proc/self/status", "VmRSS") or 0))
        return free

    def _held_outside_torch(self) -> int:
        if not (self._on_gpu and self._has_own_allocator):
            return 0
        free, total = torch.cuda.mem_get_info(self._device)
        return int(total - free - torch.cuda.memory_reserved(self._device))


def has_run_out(error: BaseException) -> bool:
    pattern = "out of memory|can't allocate memory|failed to allocate|bad_alloc"
    return isinstance(error, MemoryError) or bool(re.search(pattern, str(error), re.IGNORECASE))


def _kilobytes(path: str, key: str) -> int | None:
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        if found := re.search(rf"^{key}:\s*(\d+) kB", file.read(), re.MULTILINE):
            return int(found[1]) * 1024
    return None
