"""Decides where a training step ends, and what its loss was."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .compiler import is_compiling
from .patching import wrap
from .recorder import Recorder


class StepDetector:
    """A step ends when the leading optimizer has stepped; without any optimizer, at backward."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._has_optimizer = False
        self._open_optimizer: Any = None  # the outermost one whose step() is running
        self._open_depth = 0
        self._leader: Any = None
        self._followers: set[int] = set()  # optimizers that have stepped since the leader did
        self._in_backward = False
        self._scaled: tuple[int, Any] | None = None
        self._losses: list[Any] = []

    def install(self) -> None:
        register_optimizer_step_pre_hook(self._before_optimizer)
        register_optimizer_step_post_hook(self._after_optimizer)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.optim.Optimizer, "__init__", self._create_optimizer)
        scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)
        wrap(scaler, "scale", self._scale)

    def _create_optimizer(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._has_optimizer = True
        return original(*args, **kwargs)

    def _scale(self, original: Callable[..., Any], scaler: Any, outputs: Any) -> Any:
        scaled = original(scaler, outputs)
        if isinstance(outputs, torch.Tensor) and not is_compiling():
            self._scaled = (id(scaled), outputs.detach())
        return scaled

    def _backward(self, original: Callable[..., Any], tensors: Any, *args: Any, **kw: Any) -> Any:
        if self._in_backward or is_compiling():  # reentrant checkpoints nest backward calls
            return original(tensors, *args, **kw)
        loss = tensors[0] if isinstance(tensors, (list, tuple)) and tensors else tensors
        self._keep_loss(loss)
        self._in_backward = True
        try:
            result = original(tensors, *args, **kw)
        finally:
            self._in_backward = False
        if not self._has_optimizer:
            self._recorder.updating_by_hand(loss)
            self._end_step("backward()", loss)
        return result

    def _keep_loss(self, loss: Any) -> None:
        # LBFGS evaluates its closure many times; the first value is the step's loss.
        repeated = self._losses and self._open_optimizer is not None
        if repeated or not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            return
        if self._scaled is not None and self._scaled[0] == id(loss):
            loss = self._scaled[1]
        if self._recorder.wants_losses:
            # A copy, because scripts divide in place and CUDA graphs reuse their outputs.
            self._losses.append(loss.detach().clone())

    def _before_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if is_compiling():
            return
        if self._open_optimizer is None:
            self._open_optimizer = optimizer
            closure = args[1] if len(args) > 1 else kwargs.get("closure")
            self._recorder.before_update(optimizer, has_closure=callable(closure))
        self._open_depth += 1

    def _after_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if is_compiling() or self._open_optimizer is None:
            return
        self._open_depth -= 1
        if self._open_depth:
            return
        self._open_optimizer = None
        self._recorder.after_update(optimizer)
        if self._leader is None or id(optimizer) in self._followers:
            self._leader = optimizer  # the old leader has paused, as in a GAN's long blocks
        if optimizer is self._leader:
            self._followers.clear()
            parameters = (p for group in optimizer.param_groups for p in group["params"])
            self._end_step(f"{type(optimizer).__name__}.step()", next(parameters, None))
        else:
            self._followers.add(id(optimizer))

    def _end_step(self, source: str, tensor: Any) -> None:
        losses, self._losses = self._losses, []
        self._recorder.end_step(source, losses, losses[0] if losses else tensor)
