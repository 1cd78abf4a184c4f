"""What a step detector tells of a training."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

import torch

from ..devices.torch_device import Device


class StepListener:
    follows_xla = False

    def __init__(self) -> None:
        self.is_capturing = False  # No value can be read while a CUDA graph is captured.
        self.wants_losses = True
        self.device = Device(torch.device("cpu"))
        self.successor: Any = None  # It hears the rest of the run.

    def optimizer_created(self) -> None:
        """Act just before an optimizer is built."""

    def backward_began(self) -> None:
        """Act just before a backward pass."""

    def graph_replayed(self) -> None:
        """Act after a CUDA graph has been replayed."""

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        """Act just before an optimizer steps."""

    def after_update(self, optimizer: Any) -> None:
        """Act just after an optimizer has stepped."""

    def capturing_update(self, optimizer: Any) -> Callable[[], None]:
        """Return what to do after each replay of an optimizer step that is being captured."""
        return lambda: None

    def updating_by_hand(self, loss: Any) -> None:
        """Act after a backward pass in a script that has no optimizer."""

    def end_step(self, source: str, losses: list[Any], tensor: Any) -> None:
        raise NotImplementedError

    def failures_reported(self) -> contextlib.AbstractContextManager[None]:
        raise NotImplementedError
