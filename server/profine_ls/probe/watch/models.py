"""Finds the script's models by watching which modules are called."""

from __future__ import annotations

from typing import Any, Callable

import torch

from .compiler import is_compiling
from .patching import wrap

# Wrappers that rename parameters without changing them.
_WRAPPER_PREFIXES = ("_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module.")


class ModelFinder:
    def __init__(self) -> None:
        self.low_precision = False
        self._calls: dict[int, tuple[Any, Any, Any]] = {}  # outermost module, and its first input
        self._seen: set[int] = set()

    def install(self) -> None:
        wrap(torch.nn.Module, "__call__", self._call)

    @property
    def models(self) -> list[Any]:
        return [model for model, _, _ in self._calls.values()]

    def parameter_names(self) -> dict[int, str]:
        names: dict[int, str] = {}
        for prefix, model in self._with_prefixes():
            for name, parameter in model.named_parameters():
                for wrapper in _WRAPPER_PREFIXES:
                    name = name.replace(wrapper, "")
                names.setdefault(id(parameter), prefix + name)
        return names

    def checkpoint(self) -> dict[str, str]:
        return {
            prefix + key: f"{list(value.shape)} {str(value.dtype).replace('torch.', '')}"
            for prefix, model in self._with_prefixes()
            for key, value in model.state_dict().items()
            if isinstance(value, torch.Tensor)
        }

    def evaluate(self) -> bool:
        """Repeat each model's first call in evaluation mode. False if one cannot be repeated."""
        try:
            with torch.no_grad():
                for model, args, kwargs in list(self._calls.values()):
                    model.eval()
                    model(*args, **kwargs)
        except Exception:  # the user's code, called in a way that it may not expect
            return False
        return True

    def _with_prefixes(self) -> list[tuple[str, Any]]:
        models = self.models
        if len(models) == 1:
            return [("", models[0])]
        return [(f"model {number}: ", model) for number, model in enumerate(models, 1)]

    def _call(self, original: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return original(module, *args, **kwargs)
        if id(module) not in self._seen and next(module.parameters(), None) is not None:
            self._adopt(module, args, kwargs)
        output = original(module, *args, **kwargs)
        if isinstance(output, torch.Tensor) and output.dtype in (torch.float16, torch.bfloat16):
            self.low_precision = True
        return output

    def _adopt(self, model: Any, args: Any, kwargs: Any) -> None:
        for part in model.modules():
            self._seen.add(id(part))
            self._calls.pop(id(part), None)
        self._calls[id(model)] = (model, args, kwargs)
