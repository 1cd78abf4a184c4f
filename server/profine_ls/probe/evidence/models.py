"""Records the names, checkpoint keys and first calls of the script's models."""

from __future__ import annotations

import contextlib
import math
from types import FrameType, ModuleType
from typing import Any, Callable, NamedTuple

import torch

from ..hub.compiler import is_compiling
from ..hub.torch_hooks import MODULE, hook
from ..inventory import Inventory
from ..queries import autocast_dtypes, parameters_of
from .sketches import describe_format

# These wrappers rename parameters without changing them.
_WRAPPER_PREFIXES = ("_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module.")


class _FirstCall(NamedTuple):
    model: Any
    args: Any
    kwargs: Any
    autocast: dict[str, Any]

    def repeat(self) -> None:
        """Repeat the call under its autocast, since its input may be another model's output."""
        with contextlib.ExitStack() as contexts:
            for device, dtype in self.autocast.items():
                contexts.enter_context(torch.autocast(device, dtype))
            self.model(*self.args, **self.kwargs)


class ModelRecorder:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.output_dtypes: set[Any] = set()
        self.samples = 0  # This counts the samples that the first model got with gradients on.
        self._calls: dict[int, _FirstCall] = {}  # The key is the model's id.
        self._uncalled: list[Any] = []
        self._positions: dict[int, int] = {}  # This orders the trained parameters, by their ids.
        self._saved: set[int] = set()
        # The script keeps these models beside their compiled wrappers.
        self._held: set[int] = set()

    def install(self) -> None:
        hook(f"{MODULE}.__call__", self._call)
        hook(f"{MODULE}.state_dict", self._state_dict)

    @property
    def models(self) -> list[Any]:
        """Return the models in the order of their updates, since edits may reorder their calls."""

        def position(model: Any) -> float:
            places = (self._positions.get(id(p), math.inf) for p in model.parameters())
            return min(places, default=math.inf)

        return sorted([*self._inventory.models.values(), *self._uncalled], key=position)

    def add_trained(self) -> None:
        """Add the modules that were never called, but whose weights an optimizer trains."""
        optimizers = self._inventory.optimizers.values()
        parameters = (p for optimizer in optimizers for p in parameters_of(optimizer))
        self._positions = {id(p): position for position, p in enumerate(parameters)}
        known = {id(p) for model in self.models for p in model.parameters()}
        waiting = self._inventory.live_roots()
        while waiting:
            module = waiting.pop(0)
            own = {id(p) for p in module.parameters()}
            if not known.isdisjoint(own) or type(module).forward is torch.nn.Module.forward:
                waiting += module.children()
            elif not own.isdisjoint(self._positions):
                self._uncalled.append(module)
                known |= own

    @property
    def uses_cudnn(self) -> bool:
        kinds = (torch.nn.modules.conv._ConvNd, torch.nn.RNNBase)
        return any(isinstance(part, kinds) for model in self.models for part in model.modules())

    def parameter_names(self) -> dict[int, str]:
        names: dict[int, str] = {}
        for prefix, model in self._with_prefixes():
            for name, parameter in model.named_parameters():
                names.setdefault(id(parameter), prefix + _unwrapped(name))
        return names

    def module_names(self) -> dict[int, str]:
        names: dict[int, str] = {}
        for prefix, model in self._with_prefixes():
            for name, module in model.named_modules():
                names.setdefault(id(module), prefix + (_unwrapped(name) or "the model"))
        return names

    def find_originals(self, frames: list[FrameType]) -> None:
        """Find the uncompiled models that the script keeps, and so can save with unchanged keys."""
        values = [
            value for f in frames for scope in (f.f_locals, f.f_globals) for value in scope.values()
        ]
        owners = (value for value in values if not isinstance(value, (torch.nn.Module, ModuleType)))
        held = {id(value) for value in values}
        for owner in owners:
            with contextlib.suppress(TypeError):
                held.update(map(id, vars(owner).values()))
        self._held = {id(_uncompiled(model)) for model in self.models} & held

    def checkpoint(self) -> dict[str, str]:
        return {
            prefix + key: describe_format(value)
            for prefix, model in self._with_prefixes()
            for key, value in self._as_saved(model).state_dict().items()
            if isinstance(value, torch.Tensor)
        }

    def evaluate(self) -> bool:
        """Repeat each model's first call in evaluation mode, and return whether that worked."""
        modes = [(part, part.training) for model in self.models for part in model.modules()]
        try:
            with torch.no_grad():
                for key, model in list(self._inventory.models.items()):
                    model.eval()
                    self._calls[key].repeat()
        except Exception:  # The user's code may not expect this call.
            return False
        finally:
            for part, was_training in modes:  # A parent comes before its parts.
                if part.training != was_training:
                    part.train(was_training)
        return True

    def _as_saved(self, model: Any) -> Any:
        original = _uncompiled(model)
        return original if id(original) in self._held and id(model) not in self._saved else model

    def _state_dict(
        self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        self._saved.add(id(module))
        return original(module, *args, **kwargs)

    def _with_prefixes(self) -> list[tuple[str, Any]]:
        models = self.models
        if len(models) == 1:
            return [("", models[0])]
        return [(f"model {number}: ", model) for number, model in enumerate(models, 1)]

    def _call(self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return original(module, *args, **kwargs)
        if not self._was_compiled_again(module) and self._inventory.see_call(module):
            self._calls[id(module)] = _FirstCall(module, args, kwargs, autocast_dtypes())
        if id(module) == next(iter(self._inventory.models), None) and torch.is_grad_enabled():
            tensors = (x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor))
            self.samples += next((len(tensor) for tensor in tensors if tensor.dim()), 0)
        output = original(module, *args, **kwargs)
        if isinstance(output, torch.Tensor):
            self.output_dtypes.add(output.dtype)
        return output

    def _was_compiled_again(self, module: Any) -> bool:
        """Return whether a known model was compiled anew, as some scripts do for each epoch."""
        is_wrapper = bool(self._held) and _uncompiled(module) is not module
        return is_wrapper and self._inventory.is_in_a_model(_uncompiled(module))


def _uncompiled(model: Any) -> Any:
    return model._orig_mod if "_orig_mod" in model._modules else model


def _unwrapped(name: str) -> str:
    name += "."
    for wrapper in _WRAPPER_PREFIXES:
        name = name.replace(wrapper, "")
    return name[:-1]
