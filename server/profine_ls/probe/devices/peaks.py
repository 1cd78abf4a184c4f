"""Measures the peak compute rates and memory bandwidth of the device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable

import torch

from ..wire.training import Peaks
from .torch_device import Device

_LONG_ENOUGH_MS = 8.0
_SIZES = (256, 512, 1024, 2048, 4096, 8192)
_REPEATS = 4
# These are larger than the device's caches.
_COPIED_BYTES = {"cpu": 64 << 20, "cuda": 256 << 20}


def measure_peaks(device: Device, half: Any) -> Peaks | None:
    """Measure the peaks, or return None if memory is short.

    `half` is the 16-bit type that the script computes in, if any.
    """
    kind = device.device.type
    types = {"fp32": torch.float32, "tf32": torch.float32 if kind == "cuda" else None, "half": half}
    with contextlib.suppress(RuntimeError), torch.no_grad(), torch.autocast(kind, enabled=False):
        rates = {}
        for name, dtype in types.items():
            if dtype is not None:
                with _tf32(name == "tf32"):
                    rates[name] = _product_rate(device, dtype)
        source = torch.ones(_COPIED_BYTES[kind] // 4, dtype=torch.float32, device=device.device)
        target = torch.zeros_like(source)
        ms = _least_ms(device, lambda: torch.add(source, 1, out=target))
        return Peaks(rates, 2 * _COPIED_BYTES[kind] / ms * 1000)
    return None


@contextlib.contextmanager
def _tf32(is_on: bool) -> Iterator[None]:
    is_new = hasattr(torch.backends.cudnn, "conv")
    matmul, name = torch.backends.cuda.matmul, "fp32_precision" if is_new else "allow_tf32"
    theirs = getattr(matmul, name)
    setattr(matmul, name, ("tf32" if is_on else "ieee") if is_new else is_on)
    try:
        yield
    finally:
        setattr(matmul, name, theirs)


def _product_rate(device: Device, dtype: Any) -> float:
    """Return the best FLOP/s of a few matrix products.

    They are random, since on equal numbers a card reaches a rate that no training does.
    """
    best, generator = 0.0, torch.Generator(device.device)
    for size in _SIZES:
        matrix = torch.randn(size, size, generator=generator, dtype=dtype, device=device.device)
        result = torch.zeros_like(matrix)
        ms = _least_ms(device, lambda: torch.mm(matrix, matrix, out=result))  # noqa: B023
        best = max(best, 2 * size**3 / ms * 1000)
        if ms >= _LONG_ENOUGH_MS:
            break
    return best


def _least_ms(device: Device, work: Callable[[], object]) -> float:
    times = []
    for _ in range(_REPEATS):
        start = device.mark()
        work()
        times.append(device.elapsed_ms(start, device.mark()))
    return min(times)
