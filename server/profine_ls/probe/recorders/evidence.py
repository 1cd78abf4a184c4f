"""Records what the first steps compute, so that two versions of a script can be compared."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..evidence.arithmetic import Arithmetic, uses_tf32
from ..evidence.batches import BatchRecorder, WorkerCounter
from ..evidence.draws import Draws
from ..evidence.dropout import DropoutRecorder
from ..evidence.models import ModelFinder
from ..evidence.perturbation import Perturbation
from ..evidence.rates import Rates
from ..evidence.run_length import planned_steps
from ..evidence.sketches import Sketcher, difference
from ..hooks.compiler import draw_as_eager_code_does, force_eager
from ..hooks.patching import wrap
from ..hooks.queries import parameters_of
from ..imports import ImportWatcher, ProjectFiles
from ..lines.hook import LineHook
from ..run import Run
from ..wire.jobs import EvidencePlan
from ..wire.results import Evidence, TensorSketch, UpdateEvidence
from .base import Recorder

Sketches = dict[int, TensorSketch]  # by the id of a parameter
_Update = tuple[Sketches, Sketches, dict[int, Any]]  # gradients, changes and settings

# These choose an implementation, not a result.
_IGNORED_SETTINGS = {"params", "param_names", "fused", "foreach", "capturable"}
_LOW_SCALE = 1024.0


class EvidenceRecorder(Recorder):
    plan: EvidencePlan

    def __init__(self, run: Run, files: ProjectFiles) -> None:
        super().__init__(run, files)
        self._sketcher = Sketcher()
        self._arithmetic = Arithmetic(self.plan.arithmetic, self.plan.gelu)
        self._compiles = self.plan.arithmetic == "as_written"
        self._perturbation = Perturbation(self.plan.perturbation)
        self._draws = Draws()
        self._dropout = DropoutRecorder(self._draws)
        self._finder = ModelFinder()
        self._parameters: dict[int, Any] = {}
        self._initial: Sketches = {}
        self._latest: Sketches = {}
        self._gradients: Sketches | None = None
        self._updates: list[_Update] = []
        self._updates_by_step: list[list[_Update]] = []
        self._training_dropout: dict[str, int] = {}
        self._batches = BatchRecorder()
        self._workers = WorkerCounter()
        self._samples = 0
        self._planned_steps: int | None = None

    def install(self, imports: ImportWatcher) -> None:
        self._workers.install()
        self._batches.install(self.plan.without_workers)
        wrap(getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler), "__init__", _start_low)
        self._dropout.install()
        self._draws.install()
        self._finder.install()
        self._perturbation.install()
        self._arithmetic.install()
        if self.plan.arithmetic == "float64" or self.plan.rate_scale != 1:
            Rates(self.plan.rate_scale).install()
        imports.after("torch._inductor.config", draw_as_eager_code_does)

    def compiler_loaded(self) -> None:
        # Compiled code hides its calls, so the first step runs eagerly.
        force_eager(self.steps == 0 or not self._compiles)

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        with self.failures_reported():
            parameters = parameters_of(optimizer)
            self._perturbation.before_update(parameters)
            self._track(parameters)
            # A closure computes the gradients inside step(), and a fused step unscales them.
            final = not has_closure and getattr(optimizer, "grad_scale", None) is None
            self._gradients = self._sketch_gradients(parameters) if final else None

    def after_update(self, optimizer: Any) -> None:
        with self.failures_reported():
            settings = {
                id(parameter): _describe(group)
                for group in optimizer.param_groups
                for parameter in group["params"]
            }
            self._record_update(parameters_of(optimizer), settings)

    def capturing_update(self, optimizer: Any) -> Callable[[], None]:
        # The copies are part of the graph, so each replay refills them.
        copies = {id(p): p.grad.clone() for p in parameters_of(optimizer) if p.grad is not None}

        def replayed() -> None:
            self._gradients = {key: self._sketcher.sketch(copy) for key, copy in copies.items()}
            self.after_update(optimizer)

        return replayed

    def updating_by_hand(self, loss: Any) -> None:
        with self.failures_reported():
            parameters = _leaves_of(loss)
            self._perturbation.before_update(parameters)
            self._track(parameters)
            self._record_update(parameters, {})

    def step_ended(self) -> None:
        self._updates_by_step.append(self._updates)
        self._updates = []
        if self.steps == 1:
            self._training_dropout = self._dropout.take()
            self._finder.find_originals(LineHook(self.files).running_frames())
            self._samples = self._finder.samples
            self._planned_steps = planned_steps(self.files, len(self._losses[0]))
            self._track([p for model in self._finder.models for p in model.parameters()])
            force_eager(not self._compiles)
        if self.steps >= self.plan.steps:
            self.finish()
        self.run.report_progress("comparing", self.steps)

    def complete_result(self) -> None:
        known = self._finder.parameter_names()
        names = {
            key: known.get(key, f"parameter {number}")
            for number, key in enumerate(self._parameters, 1)
        }

        def named(values: dict[int, Any]) -> dict[str, Any]:
            return {names[key]: value for key, value in values.items()}

        self.result.evidence = Evidence(
            samples=self._samples,
            planned_steps=self._planned_steps,
            loader_workers=self._workers.workers,
            batches=self._batches.digests,
            initial=named(self._initial),
            steps=[
                [UpdateEvidence(*map(named, update)) for update in updates]
                for updates in self._updates_by_step
            ],
            training_dropout=self._training_dropout,
            checkpoint=self._finder.checkpoint(),
            precisions=self._precisions(),
            gelu_calls=dict(self._arithmetic.gelu_calls),
            draws_depend_on_format=self._draws.depend_on_format,
            evaluation_dropout=self._evaluation_dropout(),
        )

    def _evaluation_dropout(self) -> dict[str, int] | None:
        force_eager(True)
        self._dropout.take()
        return self._dropout.take() if self._finder.evaluate() else None

    def _precisions(self) -> list[str]:
        for dtype in self._finder.output_dtypes:
            self._arithmetic.note(dtype)
        has_tf32 = self.device.device.type == "cuda" and uses_tf32(self._finder.uses_cudnn)
        return sorted(self._arithmetic.precisions) + (["TF32"] if has_tf32 else [])

    def _track(self, parameters: list[Any]) -> None:
        for parameter in parameters:
            key = id(parameter)
            if key not in self._parameters and not torch.nn.parameter.is_lazy(parameter):
                self._parameters[key] = parameter
                self._initial[key] = self._latest[key] = self._sketcher.sketch(parameter)

    def _sketch_gradients(self, parameters: list[Any]) -> Sketches:
        return {id(p): self._sketcher.sketch(p.grad) for p in parameters if p.grad is not None}

    def _record_update(self, parameters: list[Any], settings: dict[int, Any]) -> None:
        self._track(parameters)
        gradients = self._gradients or self._sketch_gradients(parameters)
        self._gradients = None
        changes = {}
        for parameter in parameters:
            key, now = id(parameter), self._sketcher.sketch(parameter)
            changes[key], self._latest[key] = difference(now, self._latest[key]), now
        self._updates.append((gradients, changes, settings))


def _start_low(original: Callable[..., None], scaler: Any, *args: Any, **kwargs: Any) -> None:
    """A scaler skips its first steps while it finds its scale, which leaves nothing to compare."""
    original(scaler, *args, **kwargs)
    if hasattr(scaler, "_init_scale"):
        scaler._init_scale = min(scaler._init_scale, _LOW_SCALE)


def _leaves_of(loss: Any) -> list[Any]:
    leaves, seen, nodes = [], set(), [loss.grad_fn]
    while nodes:
        node = nodes.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable"):
                leaves.append(node.variable)
            nodes.extend(following for following, _ in node.next_functions)
    return leaves


def _describe(group: dict[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        if isinstance(value, (list, tuple)):
            return ", ".join(map(text, value))
        if isinstance(value, torch.Tensor) and value.numel() == 1:
            value = value.item()
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return f"{value:.5g}"
        return str(value) if isinstance(value, (bool, str, type(None))) else type(value).__name__

    return {key: text(value) for key, value in group.items() if key not in _IGNORED_SETTINGS}
