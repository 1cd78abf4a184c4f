"""Finds the script's models, optimizers, loaders and trainer, and the lines that built them."""

from __future__ import annotations

import inspect
import sys
import weakref
from functools import partial
from typing import Any, NamedTuple

import torch

from .frames import PROBE_FOLDER, Instruction, ProjectPaths, first_argument, frames_from, site_of
from .hub.compiler import is_compiling
from .hub.patching import Function, Undo, undo_all, wrap
from .hub.torch_hooks import LOADER, MODULE, OPTIMIZER, hook
from .imports import ImportWatcher, ProjectFiles
from .queries import devices_of, parameters_of

WRAPPERS = (
    "DistributedDataParallel",
    "FullyShardedDataParallel",
    "DataParallel",
    "OptimizedModule",
)
# Each framework keeps its options in an object of this class, which this method completes.
_FRAMEWORKS = {
    "lightning.pytorch.trainer.trainer": ("lightning", "Trainer", "__init__"),
    "pytorch_lightning.trainer.trainer": ("lightning", "Trainer", "__init__"),
    "transformers.training_args": ("transformers", "TrainingArguments", "__post_init__"),
    "accelerate.accelerator": ("accelerate", "Accelerator", "__init__"),
}


class Construction(NamedTuple):
    made: weakref.ref[Any]
    sites: list[Instruction]  # These are the project's calls that led to it, outermost first.
    direct: bool  # The last of them is the constructor's call.
    details: dict[str, Any]  # These are the values at construction.


class Inventory:
    def __init__(self, files: ProjectFiles) -> None:
        self.models: dict[int, Any] = {}  # These have parameters, were called, and are outermost.
        self.optimizers: dict[int, Any] = {}
        self.frameworks: list[tuple[str, Construction]] = []
        self._paths = ProjectPaths(files)
        self._parts: set[int] = set()
        self._alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._origins: dict[int, Construction] = {}
        self._first_loaders: dict[int, Construction] = {}  # The key is the dataset's id.
        self._during_start_up: list[Undo] = []

    def see_call(self, module: Any) -> bool:
        """Note a call, and return whether the module is a new model. Its parts cease to be."""
        if id(module) in self._parts or next(module.parameters(), None) is None:
            return False
        for part in module.modules():
            self._parts.add(id(part))
            self.models.pop(id(part), None)
        self.models[id(module)] = module
        return True

    def is_in_a_model(self, module: Any) -> bool:
        return id(module) in self._parts

    def see_update(self, optimizer: Any) -> None:
        self.optimizers[id(optimizer)] = optimizer

    def watch_live_modules(self) -> None:
        for constructor in ("__init__", "__setstate__"):  # A copy is made by the second.
            hook(f"{MODULE}.{constructor}", self._keep_in_view)

    def live_roots(self) -> list[Any]:
        """Return the live modules that are part of no other, whether or not they were called."""
        modules = [module for module in self._alive.values() if "_modules" in vars(module)]
        children = {id(child) for module in modules for child in module._modules.values()}
        return [module for module in modules if id(module) not in children]

    def watch_origins(self, imports: ImportWatcher) -> None:
        self._during_start_up.append(hook(f"{MODULE}.__init__", self._build_module))
        hook(f"{OPTIMIZER}.__init__", self._build_optimizer)
        hook(f"{LOADER}.__init__", self._build_loader)
        for module, parts in _FRAMEWORKS.items():
            imports.after(module, partial(self._watch_framework, *parts))

    def training_began(self) -> None:
        undo_all(self._during_start_up)

    def origin_of(self, made: Any) -> Construction | None:
        origin = self._origins.get(id(made))
        return origin if origin and origin.made() is made else None

    def origin_of_loader(self, loader: Any) -> Construction | None:
        """Return where the script built a loader, even if a framework has since rebuilt it."""
        origin = self.origin_of(loader)
        is_own = origin is not None and origin.direct
        return origin if is_own else self._first_loaders.get(id(loader.dataset), origin)

    def _keep_in_view(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        if not is_compiling():
            self._alive[id(module)] = module

    def _build_module(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> None:
        if not is_compiling():
            self._note(module)
        original(module, *args, **kwargs)

    def _build_optimizer(self, original: Function, made: Any, /, *args: Any, **kwargs: Any) -> None:
        original(made, *args, **kwargs)
        if not is_compiling():
            self._note(made, devices=devices_of(parameters_of(made)))

    def _build_loader(self, original: Function, made: Any, /, *args: Any, **kwargs: Any) -> None:
        original(made, *args, **kwargs)
        if (origin := self._note(made)).direct:
            self._first_loaders.setdefault(id(made.dataset), origin)

    def _watch_framework(self, name: str, kind: str, method: str, module: Any) -> None:
        def build(original: Function, made: Any, /, *args: Any, **kwargs: Any) -> None:
            original(made, *args, **kwargs)
            given = inspect.signature(original).bind_partial(made, *args, **kwargs)
            given.apply_defaults()
            options = given.arguments if method == "__init__" else vars(made)
            plain = {k: v for k, v in options.items() if isinstance(v, (int, str, type(None)))}
            self.frameworks.append((name, self._note(made, options=plain)))

        wrap(getattr(module, kind), method, build)

    def _note(self, made: Any, **details: Any) -> Construction:
        sites: list[Instruction] = []
        direct, is_module = True, isinstance(made, torch.nn.Module)
        for frame in frames_from(sys._getframe()):
            filename = frame.f_code.co_filename
            if filename.startswith(PROBE_FOLDER):
                continue
            file = self._paths[filename]
            if not sites:
                is_constructor = first_argument(frame) is made
                if is_constructor and (is_module or file is None):
                    continue
                direct = direct and file is not None
            if file is not None:
                sites.insert(0, site_of(file, frame))
        self._origins[id(made)] = origin = Construction(weakref.ref(made), sites, direct, details)
        return origin


def without_wrappers(model: Any) -> Any:
    while type(model).__name__ in WRAPPERS:
        model = next(model.children())
    return model
