"""Finds what the script really trains, from the calls that the line hook sees anyway.

Module hooks would do too, but adding one makes torch.compile compile again.
"""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import os
import shutil
from types import CodeType, FrameType
from typing import Any, Callable

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ..hub.tracing import Interest, Listener
from ..inventory import Inventory, without_wrappers
from ..queries import autocast_dtypes
from ..wire.results import Observed, ObservedLoader, ObservedModel
from .arguments import type_name

MODULE_CALL = torch.nn.Module._wrapped_call_impl.__code__
NEXT_BATCH = inspect.unwrap(_BaseDataLoaderIter.__next__).__code__
_MAX_SIZES = 20
_STRATEGIES = ("DistributedDataParallel", "FullyShardedDataParallel", "FSDPModule", "DataParallel")


class Usage(Listener):
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.on_module: Callable[[Any, Any, Any], None] | None = None
        self._names: dict[int, str] = {}
        self._loaders: dict[int, ObservedLoader] = {}
        self._precisions: set[str] = set()
        self._loaded_samples = 0
        self._input_rows = 0
        self.input_shape: tuple[int, ...] = ()
        self._input_shapes: set[tuple[int, ...]] = set()
        self._input_sizes: list[int] = []

    def interest_in(self, code: CodeType) -> Interest:
        return "calls" if code is MODULE_CALL or code is NEXT_BATCH else None

    def on_call(self, frame: FrameType) -> None:
        with contextlib.suppress(Exception):  # It would be raised inside the script.
            if frame.f_code is MODULE_CALL:
                self._see_module(frame.f_locals)
            elif frame.f_code is NEXT_BATCH and torch.is_grad_enabled():
                self._see_loader(frame.f_locals["self"])

    def name_of(self, module: Any) -> str:
        """Return a module's path within the outermost module that has been called."""
        if id(module) not in self._names:
            with contextlib.suppress(Exception):
                parts = module.named_modules(prefix=type(module).__name__)
                self._names.update((id(part), name) for name, part in parts)
        return self._names.get(id(module), type(module).__name__)

    def summary(self, steps: int) -> Observed:
        models = list(self._inventory.models.values())
        parts = (part for model in models for part in model.modules())
        classes = {kind.__name__ for part in parts for kind in type(part).__mro__}
        samples = self._loaded_samples or self._input_rows
        return Observed(
            models=[_describe_model(model) for model in models],
            module_classes=sorted(classes),
            optimizers=[
                type(optimizer).__name__ for optimizer in self._inventory.optimizers.values()
            ],
            loaders=list(self._loaders.values()),
            precisions=sorted(self._precisions),
            strategy=next((name for name in _STRATEGIES if name in classes), None),
            samples_per_step=samples / steps if samples and steps else None,
            samples_from="loader" if self._loaded_samples else "model input",
            shapes_vary=len(self._input_shapes) > 1,
            input_sizes=self._input_sizes[:_MAX_SIZES],
            tools=_tools(),
        )

    def _see_module(self, variables: dict[str, Any]) -> None:
        module = variables["self"]
        if self.on_module is not None:
            self.on_module(module, variables["args"], variables["kwargs"])
        if not torch.is_grad_enabled():
            return
        self._inventory.see_call(module)
        if self._inventory.is_in_a_model(module):
            self._precisions.update(autocast_types())
        if module is next(iter(self._inventory.models.values()), None):
            inputs = (*variables["args"], *variables["kwargs"].values())
            first = next((x for x in inputs if isinstance(x, torch.Tensor) and x.dim()), None)
            if first is not None:
                self.input_shape = self.input_shape or tuple(first.shape)
                self._input_rows += int(first.shape[0])
                self._input_shapes.add(tuple(first.shape[1:]))
                self._input_sizes.append(int(first.numel()))

    def _see_loader(self, iterator: Any) -> None:
        size = getattr(iterator._index_sampler, "batch_size", None)
        size = size if isinstance(size, int) else None
        self._loaded_samples += size or 0
        self._loaders[id(iterator._dataset)] = ObservedLoader(
            dataset=type(iterator._dataset).__name__,
            batch_size=size,
            workers=iterator._num_workers,
            pin_memory=bool(iterator._pin_memory),
        )


def _tools() -> list[str]:
    found = [name for name in ("bitsandbytes", "flash_attn") if importlib.util.find_spec(name)]
    compilers = (os.environ.get("CXX", "g++"), os.environ.get("CC", "gcc"), "clang++", "cl")
    return [*found, "compiler"] if any(map(shutil.which, compilers)) else found


def _describe_model(model: Any) -> ObservedModel:
    model = without_wrappers(model)
    parameters = list(model.parameters())
    return ObservedModel(
        name=type(model).__name__,
        parameters=sum(parameter.numel() for parameter in parameters),
        dtypes=sorted({type_name(parameter.dtype) for parameter in parameters}),
    )


def autocast_types() -> list[str]:
    return list(map(type_name, autocast_dtypes().values()))
