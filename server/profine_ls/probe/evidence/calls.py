"""Records the models' inputs and outputs, in training and in the script's own evaluation."""

from __future__ import annotations

from typing import Any, Callable, Protocol

import torch

from ..hub.compiler import is_compiling
from ..hub.torch_hooks import MODULE, hook
from ..queries import is_in_backward
from ..wire.evidence import ModelCalls, ModelOutput
from .sketches import Sketcher, first_tensor

_MAX_OUTPUTS, _MAX_GROUPS = 8, 200
_DETAILED_STEPS = 10


class Progress(Protocol):
    steps: int
    is_capturing: bool


class CallRecorder:
    def __init__(
        self, recorder: Progress, sketcher: Sketcher, on_evaluation: Callable[[], None]
    ) -> None:
        self.inputs: dict[int, list[float]] = {}
        self.input_sizes: dict[int, int] = {}
        self.evaluated_after: int | None = None  # The latest evaluation followed this step.
        self.has_trained_since = False
        self._recorder, self._sketcher, self._on_evaluation = recorder, sketcher, on_evaluation
        self._calls: dict[tuple[int, int], ModelCalls] = {}
        self._is_inside = False

    @property
    def calls(self) -> list[ModelCalls]:
        return list(self._calls.values())

    def install(self) -> Callable[[], None]:
        return hook(f"{MODULE}.__call__", self._call)

    def _call(self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or self._is_inside or not self._is_model_call(module):
            return original(module, *args, **kwargs)
        step, trains = self._recorder.steps, module.training and torch.is_grad_enabled()
        if trains and step < _DETAILED_STEPS and step + 1 not in self.inputs:
            given = first_tensor((args, kwargs))
            self.inputs[step + 1] = self._sketcher.rows(given) if _has_rows(given) else []
            self.input_sizes[step + 1] = 0 if given is None else given.numel()
        self._is_inside = True
        try:
            output = original(module, *args, **kwargs)
        finally:
            self._is_inside = False
        if not trains or step < _DETAILED_STEPS:
            self._note(module, first_tensor(output))
        self.has_trained_since = trains
        if not trains:
            self._on_evaluation()
            self.evaluated_after = step
        return output

    def _is_model_call(self, module: Any) -> bool:
        is_hidden = self._recorder.is_capturing or is_in_backward() or torch.jit.is_tracing()
        return not is_hidden and next(module.parameters(), None) is not None

    def _note(self, module: Any, output: Any) -> None:
        key = self._recorder.steps, _size_of(module)
        if output is None or (key not in self._calls and len(self._calls) == _MAX_GROUPS):
            return
        calls = self._calls.setdefault(key, ModelCalls(*key, type(module).__name__, 0, 0, []))
        calls.count += 1
        rows = len(output) if output.dim() else 1
        calls.rows += rows
        calls.evaluated_rows += 0 if module.training and torch.is_grad_enabled() else rows
        if len(calls.outputs) < _MAX_OUTPUTS:
            first = output
            if _has_rows(output):
                first = output.detach()[(0,) * max(output.dim() - 1, 1)]
            sketches = self._sketcher.sketch(output), self._sketcher.sketch(first)
            modes = not module.training, torch.is_grad_enabled()
            calls.outputs.append(ModelOutput(*modes, *sketches))


def _size_of(module: Any) -> int:
    lazy = torch.nn.parameter.is_lazy
    return sum(parameter.numel() for parameter in module.parameters() if not lazy(parameter))


def _has_rows(tensor: Any) -> bool:
    return tensor is not None and tensor.dim() > 0 and tensor.layout == torch.strided
