"""Chooses the `Device` for the kind of device that a script trains on."""

from __future__ import annotations

from typing import Any

import torch

from .cuda import Cuda
from .mps import Mps
from .torch_device import Device, Unsupported
from .xla import Xla

_SUPPORTED: dict[str, type[Device]] = {"cpu": Device, "cuda": Cuda}
# A profile needs only a clock, so it supports more devices than the check does.
_ONLY_PROFILED: dict[str, type[Device]] = {"xla": Xla, "mps": Mps}


def device_of(tensor: Any, only_profiles: bool = False) -> Device:
    device = tensor.device if isinstance(tensor, torch.Tensor) else torch.device("cpu")
    kinds = {**_SUPPORTED, **_ONLY_PROFILED} if only_profiles else _SUPPORTED
    if device.type in kinds:
        return kinds[device.type](device)
    if device.type in _ONLY_PROFILED:
        means = "with torch_xla" if device.type == "xla" else "on Apple's MPS"
        raise Unsupported(f"The script trains {means}, which only `profile` supports.")
    raise Unsupported(
        f"The script trains on a device of type {device.type}, whose work Profine cannot trace. "
        "Run it on a CPU or a CUDA GPU."
    )
