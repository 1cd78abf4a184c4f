"""Gives the probe what it needs from torch.compile, across torch versions."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from typing import Any, Callable

import torch
import torch._guards

from ..imports import ImportWatcher
from .torch_hooks import hook

_is_traced: Callable[[], bool] = getattr(torch.compiler, "is_compiling", None) or getattr(
    torch._utils, "is_compiling", lambda: False
)


def is_compiling() -> bool:
    """Return whether the compiler is tracing, which in older releases really calls modules."""
    return _is_traced() or getattr(torch._guards._TLS, "tracing_context", None) is not None


def force_eager(enabled: bool) -> None:
    _Stance.is_eager = enabled
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        torch.compiler.set_stance("force_eager" if enabled else "default")


class _Stance:
    is_eager = False


def _allow_forcing_eager(_: Any) -> None:
    """Put a switch in front of each compiled function, since torch before 2.6 has no stance."""

    def with_switch(original: Callable[..., Any], context: Any, function: Any) -> Any:
        compiled = original(context, function)
        if not isinstance(compiled, types.FunctionType):
            return compiled  # It is a module, which has passed its own call through here.

        @functools.wraps(compiled)
        def switch(*args: Any, **kwargs: Any) -> Any:
            return (function if _Stance.is_eager else compiled)(*args, **kwargs)

        return switch

    if not hasattr(torch.compiler, "set_stance"):
        hook("torch._dynamo.eval_frame.OptimizeContext.__call__", with_switch)


def draw_as_eager_code_does(inductor_config: Any) -> None:
    """Make Inductor draw the same random numbers as eager mode, in place of its own."""
    inductor_config.fallback_random = True


def track_provenance() -> bool:
    """Have Inductor note each kernel's source lines. Return whether this torch can."""
    from torch._inductor import config

    if can := hasattr(config.trace, "provenance_tracking_level"):
        config.trace.provenance_tracking_level = 1
    return can


def has_compiled() -> bool:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return bool(counters.get("stats", {}).get("unique_graphs"))


def _keep_optimizer_hooks(_: Any) -> None:
    """Restore the optimizers' hooks, which the first compilation removes before torch 2.3."""

    def patch_and_restore(original: Callable[[], None]) -> None:
        original()
        while kinds:
            kind = kinds.pop()
            kind.step = torch.optim.Optimizer.profile_hook_step(kind.step)

    if torch.__version__ < (2, 3):
        kinds = [
            k for k in torch.optim.Optimizer.__subclasses__() if k in vars(torch.optim).values()
        ]
        hook("torch._dynamo.eval_frame.TorchPatcher.patch", patch_and_restore)


def _hide_from_compiler(dynamo: Any) -> None:
    """Keep the probe's hooks from being compiled when they fire inside a compiled region."""
    package = __name__.partition(".")[0]
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{package}."):
            for code in _function_codes(module):
                dynamo.eval_frame.skip_code(code)


def _function_codes(module: types.ModuleType) -> list[types.CodeType]:
    owned = [v for v in vars(module).values() if getattr(v, "__module__", "") == module.__name__]
    methods = [method for v in owned if isinstance(v, type) for method in vars(v).values()]
    codes = [f.__code__ for f in owned + methods if isinstance(f, types.FunctionType)]
    for code in codes:
        codes.extend(inner for inner in code.co_consts if isinstance(inner, types.CodeType))
    return codes


def _show_own_constructor(guard: Any) -> None:
    """Give the compiler the original `nn.Module.__init__`, as it traces the one it first found."""
    if hasattr(guard, "unpatched_nn_module_init"):
        guard.unpatched_nn_module_init = inspect.unwrap(guard.unpatched_nn_module_init)


def prepare_compiler(imports: ImportWatcher) -> None:
    imports.after("torch._dynamo.mutation_guard", _show_own_constructor)
    for prepare in (_allow_forcing_eager, _keep_optimizer_hooks, _hide_from_compiler):
        imports.after("torch._dynamo", prepare)
