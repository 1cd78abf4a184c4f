"""Describes the models, optimizers, loaders and framework of the inventory."""

from __future__ import annotations

import enum
import io
import pickle
import sys
import weakref
from typing import Any

import torch
from torch.utils.data import IterableDataset, Subset, TensorDataset

from ..hub.patching import Function
from ..hub.torch_hooks import LOADER, hook
from ..imports import ProjectFiles
from ..inventory import WRAPPERS, Construction, Inventory, without_wrappers
from ..queries import devices_of, parameters_of
from ..wire.facts import Built, Layer, LoaderFacts, ModelFacts, OptimizerFacts, Site
from .arguments import type_name

_LAYERS: dict[Layer, Any] = {
    "conv1d": (torch.nn.Conv1d, torch.nn.ConvTranspose1d),
    "conv2d": (torch.nn.Conv2d, torch.nn.ConvTranspose2d),
    "conv3d": (torch.nn.Conv3d, torch.nn.ConvTranspose3d),
    "batch_norm": torch.nn.modules.batchnorm._BatchNorm,
}
_MAX_PICKLED_ITEMS = 100


class Loaders:
    def __init__(self, inventory: Inventory, files: ProjectFiles) -> None:
        self._inventory, self._files = inventory, files
        self._behind: weakref.WeakKeyDictionary[Any, LoaderFacts] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        hook(f"{LOADER}._get_iterator", self._iterate)

    def behind(self, iterator: Any) -> LoaderFacts | None:
        return self._behind.get(iterator)

    def _iterate(self, original: Function, loader: Any) -> Any:
        iterator = original(loader)
        # It is described now, because holding the loader could keep its workers alive.
        self._behind[iterator] = self._describe(loader)
        return iterator

    def _describe(self, loader: Any) -> LoaderFacts:
        dataset = loader.dataset
        while isinstance(dataset, Subset):
            dataset = dataset.dataset
        kind, collate = type(dataset), loader.collate_fn
        is_table = kind in (TensorDataset, list, torch.Tensor)
        takes_whole_batches = getattr(collate, "__name__", "") == "__getitem__"
        is_stacked = is_table and collate is torch.utils.data.default_collate
        collate = getattr(collate, "data_collator", collate)  # A Trainer wraps it.
        filename = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return LoaderFacts(
            *_built(kind.__name__, self._inventory.origin_of_loader(loader)),
            workers=loader.num_workers,
            iterable=isinstance(dataset, IterableDataset),
            in_memory=takes_whole_batches or is_stacked,
            batch_size=loader.batch_size or getattr(loader.batch_sampler, "batch_size", None),
            collator=getattr(collate, "__name__", type(collate).__name__),
            defined_in=self._files.relative(filename) if isinstance(filename, str) else None,
        )


def can_be_pickled(value: Any) -> bool:
    """Return whether a value can be pickled, as a spawned worker needs on Windows and macOS."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> Any:
            is_long = type(obj) in (list, tuple, dict) and len(obj) > _MAX_PICKLED_ITEMS
            is_array = hasattr(type(obj), "__array__") or type(obj) is bytes
            return 0 if is_long or is_array else None

    try:
        Pickler(io.BytesIO()).dump(value)
    except Exception:  # Any of the user's objects may refuse.
        return False
    return True


def describe_model(inventory: Inventory, model: Any) -> ModelFacts:
    parts, parameters = list(model.modules()), list(model.parameters())
    classes = {kind.__name__ for part in parts for kind in type(part).__mro__}
    replicated = (p for p in parts if isinstance(p, torch.nn.DataParallel))
    model = without_wrappers(model)
    return ModelFacts(
        *_built(type(model).__name__, inventory.origin_of(model)),
        wrappers=sorted(classes & {*WRAPPERS, "FSDPModule", "ScriptModule"}),
        replicas=max((len(part.device_ids) for part in replicated), default=0),
        dtypes=sorted({type_name(p.dtype) for p in parameters}),
        layers=[n for n, kinds in _LAYERS.items() if any(isinstance(p, kinds) for p in parts)],
        channels_last=any(p.dim() == 4 and not p.is_contiguous() for p in parameters),
        **_blocks_of(model),
    )


def describe_optimizer(inventory: Inventory, optimizer: Any, steady: bool) -> OptimizerFacts:
    while "optimizer" in vars(optimizer):  # This is a framework's wrapper.
        optimizer = optimizer.optimizer
    origin, parameters = inventory.origin_of(optimizer), parameters_of(optimizer)
    options = ("fused", "foreach", "differentiable")
    gradients = [p.grad for p in parameters if p.grad is not None]
    return OptimizerFacts(
        *_built(type(optimizer).__name__, origin),
        from_torch=type(optimizer).__module__.startswith("torch.optim."),
        options=[o for o in options if any(g.get(o) for g in optimizer.param_groups)],
        fusable=not any(t.is_complex() or t.is_sparse for t in (*parameters, *gradients)),
        steady=steady,
        moved=origin is not None and origin.details["devices"] != devices_of(parameters),
    )


def describe_framework(
    inventory: Inventory, options: list[str]
) -> tuple[Built | None, dict[str, str]]:
    """Return the framework that trains, and the value of each of these options that it has.

    A trainer builds an Accelerator of its own, and TRL copies the arguments that it is given. So
    the project's own call tells the place, and the latest object tells the values.
    """
    alive = [(name, origin) for name, origin in inventory.frameworks if origin.made() is not None]
    name = next((n for n, _ in alive if n != "accelerate"), alive[0][0] if alive else None)
    if name is None:
        return None, {}
    origins = [origin for other, origin in inventory.frameworks if other == name]
    own = next((origin for origin in reversed(origins) if origin.direct), origins[0])
    values = origins[-1].details["options"]
    settings = {option: _text_of(values[option]) for option in options if option in values}
    return Built(*_built(name, own)), settings


def _text_of(value: object) -> str:
    return str(value.value if isinstance(value, enum.Enum) else value)


def _built(name: str, origin: Construction | None) -> tuple[str, list[Site], bool]:
    if not origin:
        return name, [], False
    return name, [at.describe() for at in origin.sites], origin.direct


def _blocks_of(model: Any) -> dict[str, Any]:
    """Find the largest list of blocks of one class, and return its path and length.

    Torch's own layers are left out, since the compiler does not enter one that is compiled alone.
    """
    lists = {
        path: part
        for path, part in model.named_modules()
        if isinstance(part, (torch.nn.ModuleList, torch.nn.Sequential))
        if len(set(map(type, part))) == 1 and not type(part[0]).__module__.startswith("torch.")
    }
    path = max(lists, key=lambda p: sum(w.numel() for w in lists[p].parameters()), default=None)
    return {} if path is None else {"blocks": path, "block_count": len(lists[path])}
