"""Replays a whole training step (forward, backward, clipping, update) as one CUDA graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only


class GraphedStep:
    """Wraps `step(*tensors)`, which updates with a fused Adam or AdamW. Results are detached.

    A replay runs no Python, so keep logging and counters outside `step`. It runs as written on a
    CPU, while warming up, for a batch of another shape, and if a setting other than the learning
    rate has changed.
    """

    def __init__(self, step: Callable[..., Any], optimizer: Any, warmup: int = 3) -> None:
        self.step, self.optimizer, self.warmup = step, optimizer, warmup
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *batch: Any) -> Any:
        on_gpu = all(isinstance(tensor, torch.Tensor) and tensor.is_cuda for tensor in batch)
        # Loading an optimizer state that was saved without `fused` turns it off.
        if not on_gpu or not all(group["fused"] for group in self.optimizer.param_groups):
            return self._run(batch)
        if self.warmup:
            self.warmup -= 1
            return self._run_on_side_stream(batch)
        if self.graph is None:
            self._capture(batch)
        return self._replay(batch) if self._conditions(batch) == self.captured else self._run(batch)

    def _run(self, batch: tuple[Any, ...]) -> Any:
        self.ran_eagerly = True
        return tree_map_only(torch.Tensor, torch.Tensor.detach, self.step(*batch))

    def _run_on_side_stream(self, batch: tuple[Any, ...]) -> Any:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            results = self._run(batch)
        torch.cuda.current_stream().wait_stream(side)
        return results

    def _conditions(self, batch: tuple[Any, ...]) -> list[Any]:
        """Everything that the graph holds fixed."""
        groups = self.optimizer.param_groups
        settings = [(group["betas"], group["eps"], group["weight_decay"]) for group in groups]
        return [settings, [(tensor.shape, tensor.dtype) for tensor in batch]]

    def _capture(self, batch: tuple[Any, ...]) -> None:
        groups = self.optimizer.param_groups
        self.captured = self._conditions(batch)
        self.inputs = [tensor.clone() for tensor in batch]
        # A float rate would be frozen into the graph, and schedulers would stop working.
        self.rates = [torch.tensor(float(group["lr"]), device=batch[0].device) for group in groups]
        saved = [{"lr": group["lr"], "capturable": group["capturable"]} for group in groups]
        for index, group in enumerate(groups):
            group.update(lr=self.rates[index], capturable=True)
        self.graph = torch.cuda.CUDAGraph()
        # thread_local: a DataLoader's pinning thread keeps calling CUDA during the capture.
        with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
            self.results = self._run(tuple(self.inputs))
        for index, group in enumerate(groups):
            group.update(saved[index])
        self.gradients = [(p, p.grad) for group in groups for p in group["params"]]
        self.ran_eagerly = False

    def _replay(self, batch: tuple[Any, ...]) -> Any:
        for index, tensor in enumerate(batch):
            self.inputs[index].copy_(tensor)
        for index, group in enumerate(self.optimizer.param_groups):
            self.rates[index].fill_(group["lr"])
        self.graph.replay()
        if self.ran_eagerly:  # which left other tensors in .grad
            self.ran_eagerly = False
            for parameter, gradient in self.gradients:
                parameter.grad = gradient
        return tree_map_only(torch.Tensor, torch.Tensor.clone, self.results)
