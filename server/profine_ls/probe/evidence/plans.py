"""Records settings that may act only later in the training: schedules and clipping limits."""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import Any

import torch

from ..hub.compiler import is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import hook
from ..wire.evidence import CLIPPING_LIMIT

_PROGRESS = {"_last_lr", "_step_count", "best", "num_bad_epochs", "cooldown_counter", "verbose"}
_SAMPLED_STEPS = sorted({round(1.5**power) for power in range(35)})


class PlanRecorder:
    def __init__(self) -> None:
        self._schedulers: dict[int, Any] = {}
        self._norms: dict[float, list[Any]] = {}  # The key is the clipping limit.

    def install(self) -> None:
        for kind in ("LRScheduler", "ReduceLROnPlateau"):
            hook(f"torch.optim.lr_scheduler.{kind}.__init__", self._created)
        hook("torch.nn.utils.clip_grad_norm_", self._clip)

    def plans(self, planned_steps: int | None) -> dict[str, str]:
        found, seen = {}, Counter[str]()
        for scheduler in self._schedulers.values():
            kind = type(scheduler).__name__
            seen[kind] += 1
            prefix = kind if seen[kind] == 1 else f"{kind} {seen[kind]}"
            for name, value in vars(scheduler).items():
                if name not in _PROGRESS and not isinstance(value, bool):
                    found[f"{prefix}.{name}"] = describe(value)
            for function in getattr(scheduler, "lr_lambdas", [])[:1]:
                for step in _SAMPLED_STEPS:
                    # The user's schedule may not reach this far.
                    with contextlib.suppress(Exception):
                        if step < (planned_steps or _SAMPLED_STEPS[-1]):
                            found[f"{prefix} at step {step:,}"] = describe(function(step))
        # A limit that has acted shows in the gradients.
        idle = [limit for limit, norms in self._norms.items() if max(map(float, norms)) <= limit]
        return {**found, CLIPPING_LIMIT: describe(idle)} if idle else found

    def _created(self, original: Function, scheduler: Any, /, *args: Any, **kwargs: Any) -> None:
        self._schedulers[id(scheduler)] = scheduler
        original(scheduler, *args, **kwargs)

    def _clip(self, original: Function, parameters: Any, max_norm: Any, *a: Any, **k: Any) -> Any:
        norm = original(parameters, max_norm, *a, **k)
        if not is_compiling() and isinstance(max_norm, (int, float)) and max_norm < float("inf"):
            self._norms.setdefault(max_norm, []).append(norm)
        return norm


def describe(value: Any) -> str:
    """Return a setting as text, with numbers rounded to five digits."""
    if isinstance(value, dict):
        value = sorted(value, key=str)
    if isinstance(value, (list, tuple)):
        return ", ".join(map(describe, value))
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return f"{value:.5g}"
    return str(value) if isinstance(value, (bool, str, type(None))) else "an object"
