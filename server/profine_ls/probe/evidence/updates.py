"""Records the initial weights, and each update's gradients, changes and optimizer settings."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..queries import parameters_of
from ..wire.evidence import TensorSketch, UpdateEvidence
from .plans import describe
from .sketches import Sketcher, difference

Sketches = dict[int, TensorSketch]  # The key is a parameter's id.
_Update = tuple[Sketches, Sketches, dict[int, Any]]  # It holds gradients, changes and settings.

# These choose an implementation, not a result.
_IGNORED_SETTINGS = {"params", "param_names", "fused", "foreach", "capturable"}


class UpdateRecorder:
    def __init__(self, sketcher: Sketcher) -> None:
        self._sketcher = sketcher
        self._parameters: dict[int, Any] = {}
        self._initial: Sketches = {}
        self._latest: Sketches = {}
        self._gradients: Sketches | None = None
        self._by_step: list[list[_Update]] = [[]]

    def track(self, parameters: list[Any]) -> None:
        for parameter in parameters:
            key = id(parameter)
            if key not in self._parameters and not torch.nn.parameter.is_lazy(parameter):
                self._parameters[key] = parameter
                self._initial[key] = self._latest[key] = self._sketcher.sketch(parameter)

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        parameters = parameters_of(optimizer)
        self.track(parameters)
        # A closure computes the gradients inside step(), and a fused step unscales them.
        is_final = not has_closure and getattr(optimizer, "grad_scale", None) is None
        self._gradients = self._sketch_gradients(parameters) if is_final else None

    def after_update(self, optimizer: Any) -> None:
        settings = {}
        for group in optimizer.param_groups:
            described = {k: describe(v) for k, v in group.items() if k not in _IGNORED_SETTINGS}
            settings.update({id(parameter): described for parameter in group["params"]})
        self.record(parameters_of(optimizer), settings)

    def capturing_update(self, optimizer: Any) -> Callable[[], None]:
        # The copies are part of the graph, so each replay refills them.
        copies = {id(p): p.grad.clone() for p in parameters_of(optimizer) if p.grad is not None}

        def replayed() -> None:
            self._gradients = {key: self._sketcher.sketch(copy) for key, copy in copies.items()}
            self.after_update(optimizer)

        return replayed

    def record(self, parameters: list[Any], settings: dict[int, Any]) -> None:
        self.track(parameters)
        gradients = self._gradients or self._sketch_gradients(parameters)
        self._gradients = None
        changes = {}
        for parameter in parameters:
            key, now = id(parameter), self._sketcher.sketch(parameter)
            changes[key], self._latest[key] = difference(now, self._latest[key]), now
        self._by_step[-1].append((gradients, changes, settings))

    def step_ended(self) -> None:
        self._by_step.append([])

    def named(
        self, known: dict[int, str]
    ) -> tuple[dict[str, TensorSketch], list[list[UpdateEvidence]]]:
        """Return the initial weights and each finished step's updates, by parameter name."""
        numbered = enumerate(self._parameters, 1)
        names = {key: known.get(key, f"parameter {number}") for number, key in numbered}

        def by_name(values: dict[int, Any]) -> dict[str, Any]:
            return {names[key]: value for key, value in values.items()}

        steps = self._by_step[:-1]
        updates = [[UpdateEvidence(*map(by_name, update)) for update in step] for step in steps]
        return by_name(self._initial), updates

    def _sketch_gradients(self, parameters: list[Any]) -> Sketches:
        return {id(p): self._sketcher.sketch(p.grad) for p in parameters if p.grad is not None}


def leaves_of(loss: Any) -> list[Any]:
    """Return the leaves of the loss's graph, which are the parameters if there is no optimizer."""
    leaves, seen, nodes = [], set(), [loss.grad_fn]
    while nodes:
        node = nodes.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable"):
                leaves.append(node.variable)
            nodes.extend(following for following, _ in node.next_functions)
    return leaves
