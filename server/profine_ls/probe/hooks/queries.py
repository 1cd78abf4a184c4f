"""Small questions to torch that several parts of the probe ask."""

from __future__ import annotations

import math
import os
from typing import Any

import torch


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def current_rank() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    is_worker = torch.utils.data.get_worker_info() is not None  # spawned, so without the group
    return int(os.environ.get("RANK", 0)) if is_worker else 0, 1


def is_in_backward() -> bool:
    """Activation checkpointing runs the forward pass again there."""
    return bool(torch._C._current_graph_task_id() != -1)
