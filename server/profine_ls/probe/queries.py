"""Small queries of torch's state that several parts of the probe share."""

from __future__ import annotations

import hashlib
import math
import os
import random
import sys
from typing import Any

import torch

from .wire.training import Operation


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def devices_of(parameters: list[Any]) -> set[str]:
    return {parameter.device.type for parameter in parameters}


def current_rank() -> tuple[int, int]:
    """Return this process's rank and the world size."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    is_worker = torch.utils.data.get_worker_info() is not None  # A spawned worker has no group.
    rank = int(os.environ.get("RANK", 0)) if is_worker else 0
    return rank, 1


def is_in_backward() -> bool:
    """Return whether a backward pass is running, where checkpointing repeats the forward pass."""
    return bool(torch._C._current_graph_task_id() != -1)


def random_digests(device: Any) -> list[str]:
    """Return a digest of the CPU generator's state, and then of the GPU's if there is one."""
    states = [torch.get_rng_state()]
    if device.type == "cuda":
        states.append(torch.cuda.get_rng_state(device))
    return [hashlib.sha256(bytes(state.tolist())).hexdigest() for state in states]


def other_random_digest() -> str:
    """Return a digest of the states of Python's and NumPy's generators."""
    numpy = sys.modules.get("numpy.random")
    states = random.getstate(), numpy and [numpy.get_state()[1].tolist(), numpy.get_state()[2]]
    return hashlib.sha256(repr(states).encode()).hexdigest()


def autocast_dtypes() -> dict[str, Any]:
    """Return the autocast dtype of each device type on which autocast is enabled."""
    if hasattr(torch, "get_autocast_dtype"):
        enabled = filter(torch.is_autocast_enabled, ("cpu", "cuda"))
        return {device: torch.get_autocast_dtype(device) for device in enabled}
    on_gpu = {"cuda": torch.get_autocast_gpu_dtype()} if torch.is_autocast_enabled() else {}
    on_cpu = {"cpu": torch.get_autocast_cpu_dtype()} if torch.is_autocast_cpu_enabled() else {}
    return {**on_cpu, **on_gpu}


def operations_in_tf32() -> list[Operation]:
    """Return the operations for which CUDA may use TF32. Convolutions may by default."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    allowed: dict[Operation, bool]
    if hasattr(cudnn, "conv"):  # Asking `matmul` for a name that it lacks raises in torch 2.1.
        allowed = {
            "product": matmul.fp32_precision == "tf32",
            "convolution": cudnn.conv.fp32_precision == "tf32",
        }
    else:
        allowed = {"product": matmul.allow_tf32, "convolution": cudnn.allow_tf32}
    return [operation for operation, is_allowed in allowed.items() if is_allowed]
