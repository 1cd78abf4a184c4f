"""Records the traced steps with torch.profiler, or marks them with NVTX for an outside tool."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

import torch

from ..devices.torch_device import Device, Unsupported

open_range: Callable[[str], Any] = getattr(
    torch._C._profiler, "_RecordFunctionFast", torch.autograd.profiler.record_function
)


def can_trace() -> bool:
    return bool(torch.autograd.kineto_available())


class Tracer:
    def __init__(self, device: Device) -> None:
        activities = [torch.profiler.ProfilerActivity.CPU]
        if device.device.type == "cuda":
            activities.append(torch.profiler.ProfilerActivity.CUDA)
        self.open_range = open_range
        self._profiler = torch.profiler.profile(
            activities=activities, record_shapes=True, profile_memory=True
        )

    def start(self) -> None:
        self._profiler.start()

    def stop(self) -> None:
        self._profiler.stop()

    def export(self, path: str) -> bool:
        self._profiler.export_chrome_trace(path)
        return True


class NvtxTracer(Tracer):
    """Emits only NVTX ranges, since Nsight and torch.profiler cannot both get the GPU's events."""

    def __init__(self, device: Device) -> None:
        self.open_range = _NvtxRange
        self._on_gpu = device.device.type == "cuda"
        self._opened = contextlib.ExitStack()

    def start(self) -> None:
        if self._on_gpu:
            self._opened.enter_context(torch.cuda.profiler.profile())
            self._opened.enter_context(torch.autograd.profiler.emit_nvtx(record_shapes=True))

    def stop(self) -> None:
        self._opened.close()

    def export(self, path: str) -> bool:
        return False


def require_nvtx() -> None:
    try:
        with _NvtxRange("profine"):
            pass
    except RuntimeError as error:
        raise Unsupported(
            "--nvtx needs a CUDA build of torch, and this one has no NVTX."
        ) from error


class _NvtxRange:
    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        torch.cuda.nvtx.range_push(self._name)

    def __exit__(self, *_: object) -> None:
        torch.cuda.nvtx.range_pop()
