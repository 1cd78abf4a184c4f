"""Decorators that capture part of a training step as a CUDA graph, and then replay it.

A replay launches every kernel at once and runs no Python. So the function must take whatever
changes as an argument, along with the models that it trains, and logging belongs outside it.
Batches may be nested, and each shape gets a graph of its own. Results are detached. Without a
CUDA device, the function runs as written.

A graph keeps its memory. A short last batch or an evaluation needs as much again beside it, so
nothing is captured unless the step fits twice.
"""

from __future__ import annotations

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

WARMUP_CALLS = 3  # for each kind of batch, before it is captured
MAX_GRAPHS = 8
PATIENCE = 100  # calls, after which an unused graph makes room, or a lack of replays is reported


def graphed_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a forward and a backward pass. Any optimizer, scaler or clipping can follow."""
    return _decorated(function, updates=False)


def graphed_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that also steps fused Adam or AdamW optimizers. Schedulers keep working."""
    return _decorated(function, updates=True)


def _decorated(function: Callable[..., Any], updates: bool) -> Callable[..., Any]:
    graphs = _Graphs(function)

    @functools.wraps(function)
    def wrapper(*args: Any) -> Any:
        return graphs.run(_Call(args, updates))

    return wrapper


class _Call:
    """One call's arguments, divided into the batch and what a graph holds fixed."""

    def __init__(self, args: tuple[Any, ...], updates: bool) -> None:
        self.leaves, self.layout = tree_flatten(args)
        self.batch = [leaf for leaf in self.leaves if _is_data(leaf)]
        held = [found for leaf in self.leaves for found in _parameter_holders(leaf)]
        self.modules = [m for x in held if isinstance(x, torch.nn.Module) for m in x.modules()]
        optimizers = [x for x in dict.fromkeys(held) if isinstance(x, torch.optim.Optimizer)]
        groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        parameters = [p for module in self.modules for p in module._parameters.values()]
        parameters += [p for group in groups for p in group["params"]]
        parameters += [x for x in held if isinstance(x, torch.Tensor)]
        self.parameters = [p for p in dict.fromkeys(parameters) if p is not None]
        self.optimizers, self.groups = (optimizers, groups) if updates else ([], [])

    def key(self) -> tuple[Any, ...]:
        """Calls that differ in any of this need different graphs."""
        return (
            repr(self.layout),
            *(_kind_of(leaf) for leaf in self.leaves),
            *(module.training for module in self.modules),
            *((p.data_ptr(), p.requires_grad, p.grad is None) for p in self.parameters),
            *(id(optimizer.state) for optimizer in self.optimizers),
            *((*group["betas"], group["eps"], group["weight_decay"]) for group in self.groups),
        )

    def run(self, function: Callable[..., Any], batch: list[torch.Tensor]) -> Any:
        tensors = iter(batch)
        leaves = [next(tensors) if _is_data(leaf) else leaf for leaf in self.leaves]
        results = function(*tree_unflatten(leaves, self.layout))
        return tree_map_only(torch.Tensor, torch.Tensor.detach, results)


class _Graphs:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.graphs: dict[Any, _Graph] = {}
        self.sightings: Counter[Any] = Counter()
        self.calls = self.last_replay = 0
        self.stream: Any = None
        self.lacks_memory = False

    def run(self, call: _Call) -> Any:
        devices = {p.device for p in call.parameters}
        if len(devices) != 1 or not call.parameters[0].is_cuda:
            return call.run(self.function, call.batch)
        with torch.cuda.device(*devices):
            return self._run_on_device(call)

    def _run_on_device(self, call: _Call) -> Any:
        self.calls += 1
        self.stream = self.stream or torch.cuda.Stream()
        # Loading an optimizer state that was saved without `fused` turns it off.
        can_capture = all(group.get("fused") for group in call.groups)
        if can_capture and not any(tensor.requires_grad for tensor in call.batch):
            key = call.key()
            if key not in self.graphs and self._is_ready(key, call):
                # Only one replays at a time, so they can share their memory.
                pool = next((other.graph.pool() for other in self.graphs.values()), None)
                self.graphs[key] = _Graph(self.function, call, self.stream, pool)
            if key in self.graphs:
                self.last_replay = self.graphs[key].last_replay = self.calls
                return self.graphs[key].replay(call)
        if self.calls == self.last_replay + PATIENCE:
            warnings.warn(
                f"{self.function.__name__}() runs without a CUDA graph: its arguments keep "
                "changing in shape or in Python values, its optimizer is not fused, or the "
                "GPU's memory is too full.",
                stacklevel=4,
            )
        return self._run_eagerly(call)

    def _is_ready(self, key: Any, call: _Call) -> bool:
        if len(self.sightings) > PATIENCE:
            self.sightings.clear()
        self.sightings[key] += 1
        if self.sightings[key] == WARMUP_CALLS:
            torch.cuda.empty_cache()  # The last warm-up then leaves in the cache what a step needs.
        if self.sightings[key] <= WARMUP_CALLS or self.lacks_memory or not self._has_room():
            return False
        self.lacks_memory = not _fits_twice(call)
        return not self.lacks_memory

    def _has_room(self) -> bool:
        if len(self.graphs) == MAX_GRAPHS:
            oldest = min(self.graphs, key=lambda key: self.graphs[key].last_replay)
            if self.calls - self.graphs[oldest].last_replay > PATIENCE:
                del self.graphs[oldest]
        return len(self.graphs) < MAX_GRAPHS

    def _run_eagerly(self, call: _Call) -> Any:
        """On the stream of the capture, which then finds its libraries ready."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            results = call.run(self.function, call.batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return results


class _Graph:
    """Gradients count as inputs and outputs, so they can be cleared or accumulated anywhere."""

    def __init__(self, function: Callable[..., Any], call: _Call, stream: Any, pool: Any) -> None:
        device = call.parameters[0].device
        self.held = call.leaves  # so that no other object can take one's place in the key
        self.last_replay = 0
        self.inputs = [tensor.to(device, copy=True) for tensor in call.batch]
        versions = [tensor._version for tensor in self.inputs]
        earlier = [(p, p.grad, p.grad._version) for p in call.parameters if p.grad is not None]
        # A float rate would be frozen into the graph.
        self.rates = [torch.zeros((), dtype=torch.float32, device=device) for _ in call.groups]
        settings = [{"lr": group["lr"], "capturable": group["capturable"]} for group in call.groups]
        for index, group in enumerate(call.groups):
            group.update(lr=self.rates[index], capturable=True)
        self.graph = torch.cuda.CUDAGraph()
        # thread_local: a DataLoader's pinning thread keeps calling CUDA during the capture.
        with torch.cuda.graph(self.graph, pool, stream, capture_error_mode="thread_local"):
            self.results = call.run(function, self.inputs)
        for index, group in enumerate(call.groups):
            group.update(settings[index])
        self.changed = [i for i, tensor in enumerate(self.inputs) if tensor._version != versions[i]]
        self.gradients = [(p, p.grad) for p in call.parameters]
        self.accumulated = [(p, g) for p, g, old in earlier if p.grad is g or g._version != old]
        for parameter, gradient, _ in earlier:  # a capture runs nothing
            parameter.grad = gradient

    def replay(self, call: _Call) -> Any:
        for index, tensor in enumerate(call.batch):
            self.inputs[index].copy_(tensor, non_blocking=tensor.is_cuda)
        for index, group in enumerate(call.groups):
            self.rates[index].fill_(group["lr"])
        for parameter, gradient in self.accumulated:
            if parameter.grad is not gradient:
                gradient.copy_(parameter.grad)
        for parameter, gradient in self.gradients:
            parameter.grad = gradient
        self.graph.replay()
        for index in self.changed:
            if call.batch[index].device == self.inputs[index].device:
                call.batch[index].copy_(self.inputs[index])
        return tree_map_only(torch.Tensor, torch.Tensor.clone, self.results)


def _fits_twice(call: _Call) -> bool:
    """A step needs what it has left in torch's cache, and room for its gradients."""
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    gradients = sum(p.nbytes for p in call.parameters if p.grad is not None)
    return bool(torch.cuda.mem_get_info()[0] >= cached + gradients)


def _is_data(leaf: Any) -> bool:
    is_dense = isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided
    return is_dense and not (leaf.requires_grad and leaf.is_leaf)


def _kind_of(leaf: Any) -> Any:
    if _is_data(leaf):
        return leaf.shape, leaf.dtype
    is_plain = isinstance(leaf, (bool, int, float, str, torch.device, torch.dtype))
    return leaf if is_plain else id(leaf)


def _parameter_holders(value: Any, depth: int = 0) -> Iterator[Any]:
    """The modules, optimizers and parameters that a value is, or has among its attributes."""
    if isinstance(value, torch.Tensor):
        if value.requires_grad and value.is_leaf:
            yield value
        return
    if isinstance(value, (torch.nn.Module, torch.optim.Optimizer)):
        yield value
    if depth < 2 and not (depth and isinstance(value, (torch.nn.Module, torch.optim.Optimizer))):
        items = value if isinstance(value, (list, tuple, dict)) else getattr(value, "__dict__", ())
        if len(items) <= 100:  # more is data
            for item in items.values() if isinstance(items, dict) else items:
                yield from _parameter_holders(item, depth + 1)
