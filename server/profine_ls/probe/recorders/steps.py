"""Decides where a training step ends, and what its loss was."""

from __future__ import annotations

import inspect
import sys
import weakref
from functools import partial
from typing import Any, Callable

import torch

from ..devices.torch_device import Unsupported, is_xla
from ..frames import frames_from
from ..hub.compiler import is_compiling
from ..hub.patching import Function, wrap
from ..hub.torch_hooks import GRAPH, OPTIMIZER, SCALER, around_updates, hook
from .listener import StepListener

_MAX_UNEXECUTED_UPDATES = 10
_REPLAY = "CUDAGraph.replay()"
_OPTIMIZER_FILE = inspect.getfile(torch.optim.Optimizer)


class StepDetector:
    """Ends a step when the leading optimizer has stepped, or at backward if there is none."""

    def __init__(self, recorder: StepListener, named_loop: str | None) -> None:
        self._first_recorder = recorder
        self._named_loop = named_loop  # If it is given, only its iterations end steps.
        self._has_optimizer = False
        self._updates = 0
        self._open_optimizer: Any = None  # This is the outermost one whose step() is running.
        self._open_depth = 0
        # A real training may drop its optimizer and its model to make room for the next.
        self._leader: Callable[[], Any] = lambda: None
        self._followers: set[int] = set()  # These optimizers have stepped since the leader did.
        self._in_backward = False
        self._scaled: tuple[int, Any] | None = None
        self._losses: list[Any] = []
        self._parameter: Any = None  # It gives the device when there is no loss.
        self._capturing: Any = None
        # Each CUDA graph's replay makes these calls, in place of its backward passes and updates.
        self._graph_calls: dict[int, list[Callable[[], None]]] = {}
        self._unexecuted: list[str] = []  # XLA has only recorded these steps.

    @property
    def _recorder(self) -> StepListener:
        return self._first_recorder.successor or self._first_recorder

    def install(self) -> None:
        around_updates(self._before_optimizer, self._after_optimizer)
        hook("torch.autograd.backward", self._differentiate)
        hook("torch.autograd.grad", self._take_gradients)
        hook(f"{OPTIMIZER}.__init__", self._create_optimizer)
        hook(f"{SCALER}.scale", self._scale)
        hook(f"{SCALER}.step", self._step_scaler)
        hook(f"{GRAPH}.capture_begin", self._begin_capture)
        hook(f"{GRAPH}.capture_end", self._end_capture)
        hook(f"{GRAPH}.replay", self._replay)

    def follow_xla(self, torch_xla: Any) -> None:
        wrap(torch_xla._XLAC, "_xla_step_marker", self._execute_graph)

    def loop_repeated(self) -> None:
        if self._capturing is None:
            self._report_step(f"the loop at {self._named_loop}")

    def _create_optimizer(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        self._has_optimizer = True
        self._recorder.optimizer_created()
        return original(*args, **kwargs)

    def _scale(self, original: Function, scaler: Any, outputs: Any) -> Any:
        scaled = original(scaler, outputs)
        if isinstance(outputs, torch.Tensor) and not is_compiling():
            self._scaled = (id(scaled), outputs.detach())
        return scaled

    def _step_scaler(
        self, original: Function, scaler: Any, optimizer: Any, *a: Any, **k: Any
    ) -> Any:
        updates = self._updates
        result = original(scaler, optimizer, *a, **k)
        if self._updates == updates and not is_compiling():  # An overflow skipped the update.
            self._optimizer_finished(optimizer)
        return result

    def _take_gradients(self, original: Function, outputs: Any, *args: Any, **kwargs: Any) -> Any:
        # With an optimizer or a graph of its own, this is a penalty or an attack, not the step.
        if self._has_optimizer or kwargs.get("create_graph"):
            return original(outputs, *args, **kwargs)
        return self._differentiate(original, outputs, *args, **kwargs)

    def _differentiate(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self._in_backward or is_compiling():  # Reentrant checkpointing nests backward calls.
            return original(tensors, *args, **kwargs)
        self._recorder.backward_began()
        loss = tensors[0] if isinstance(tensors, (list, tuple)) and tensors else tensors
        self._keep_loss(loss)
        self._in_backward = True
        try:
            result = original(tensors, *args, **kwargs)
        finally:
            self._in_backward = False
        if not self._has_optimizer and isinstance(loss, torch.Tensor):
            source = f"{original.__name__}()" if self._capturing is None else _REPLAY
            self._now_or_on_replay(partial(self._backward_finished, loss, source))
        return result

    def _backward_finished(self, loss: Any, source: str) -> None:
        self._parameter = torch.empty(0, device=loss.device) if is_xla(loss) else loss.detach()
        self._recorder.updating_by_hand(loss)
        self._end_step(source)

    def _keep_loss(self, loss: Any) -> None:
        # LBFGS evaluates its closure many times; the first value is the step's loss.
        repeated = self._losses and isinstance(self._open_optimizer, torch.optim.LBFGS)
        if repeated or not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            return
        if is_xla(loss):  # Holding it would add an output to the graph, and so recompile it.
            return
        if self._scaled is not None and self._scaled[0] == id(loss):
            loss = self._scaled[1]
        if self._recorder.wants_losses:
            # In a capture, this copy is part of the graph, and each replay refills it.
            kept = loss.detach() if self._capturing is None else loss.detach().clone()
            self._now_or_on_replay(partial(self._add_loss, kept))

    def _add_loss(self, loss: Any) -> None:
        if self._recorder.wants_losses:
            # It is copied, because scripts divide in place and CUDA graphs reuse their outputs.
            self._losses.append(loss.clone())

    def _now_or_on_replay(self, action: Callable[[], None]) -> None:
        if self._capturing is None:
            action()
        else:
            self._graph_calls[id(self._capturing)].append(action)

    def _before_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if self._open_depth and (running := _running_updates()):
            self._open_depth = min(self._open_depth, running - 1)
        if not self._open_depth:
            self._open_optimizer = optimizer
            closure = args[1] if len(args) > 1 else kwargs.get("closure")
            if self._capturing is None:
                self._recorder.before_update(optimizer, has_closure=callable(closure))
            else:
                self._now_or_on_replay(self._recorder.capturing_update(optimizer))
        self._open_depth += 1

    def _after_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if self._open_optimizer is None:
            return
        if self._open_depth > 1 and (running := _running_updates()):
            self._open_depth = min(self._open_depth, running)
        self._open_depth -= 1
        if self._open_depth:
            return
        self._open_optimizer = None
        self._updates += 1
        if self._capturing is None:
            self._recorder.after_update(optimizer)
        source = None if self._capturing is None else _REPLAY
        self._now_or_on_replay(partial(self._optimizer_finished, optimizer, source))

    def _optimizer_finished(self, optimizer: Any, source: str | None = None) -> None:
        # The old leader may be gone, or have paused, as in a GAN's long blocks.
        if self._leader() is None or id(optimizer) in self._followers:
            self._leader = weakref.ref(optimizer)
        if optimizer is self._leader():
            self._followers.clear()
            parameters = (p for group in optimizer.param_groups for p in group["params"])
            self._note_device(next(parameters, None))
            self._end_step(source or f"{type(optimizer).__name__}.step()")
        else:
            self._followers.add(id(optimizer))

    def _note_device(self, parameter: Any) -> None:
        if parameter is None or is_xla(parameter):  # A new tensor would change XLA's graph.
            self._parameter = parameter
        elif self._parameter is None or self._parameter.device != parameter.device:
            self._parameter = torch.empty(0, device=parameter.device)

    def _begin_capture(self, original: Function, graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._capturing, self._recorder.is_capturing = graph, True
        self._graph_calls[id(graph)] = []
        return original(graph, *args, **kwargs)

    def _end_capture(self, original: Function, graph: Any) -> Any:
        self._capturing, self._recorder.is_capturing = None, False
        return original(graph)

    def _replay(self, original: Function, graph: Any) -> Any:
        # A replay fires no hook and calls no backward.
        result = original(graph)
        self._recorder.graph_replayed()
        for replayed in self._graph_calls.get(id(graph), ()):
            replayed()
        return result

    def _end_step(self, source: str) -> None:
        if self._named_loop is None:
            self._report_step(source)

    def _execute_graph(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if self._unexecuted:
            source, self._unexecuted = self._unexecuted[-1], []
            self._recorder.device.synchronize()
            self._recorder.end_step(f"XLA's execution after {source}", [], self._parameter)
        return original(*args, **kwargs)

    def _await_execution(self, source: str) -> None:
        self._unexecuted.append(source)
        with self._recorder.failures_reported():
            if len(self._unexecuted) > _MAX_UNEXECUTED_UPDATES:
                raise Unsupported(
                    f"The script made {len(self._unexecuted)} updates on XLA without executing "
                    "them, so a step has no end. Call torch_xla.sync() after each."
                )

    def _report_step(self, source: str) -> None:
        if is_xla(self._parameter) and self._recorder.follows_xla:
            self._await_execution(source)
            return
        losses, self._losses = self._losses, []
        self._recorder.end_step(source, losses, losses[0] if losses else self._parameter)


def _running_updates() -> int:
    """Count the optimizer steps on the call stack, since one that raises skips its last hook."""
    codes = (frame.f_code for frame in frames_from(sys._getframe()))
    return sum("wrapper" in code.co_name and code.co_filename == _OPTIMIZER_FILE for code in codes)
