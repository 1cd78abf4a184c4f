"""Makes cuDNN choose the same algorithms in every run.

Its search picks whichever is fastest at that moment. Two of them can move a ResNet-50's gradients
by more than a percent.
"""

from __future__ import annotations

from functools import partial

import torch

from ..hub.patching import Function
from ..hub.torch_hooks import hook_cudnn_setting


class FixedAlgorithms:
    def __init__(self) -> None:
        self._asked_for: dict[str, bool] = {}

    def install(self) -> None:
        cudnn = torch.backends.cudnn
        self._asked_for = {"benchmark": cudnn.benchmark, "deterministic": cudnn.deterministic}
        _apply(benchmark=False, deterministic=True)
        for name in self._asked_for:
            hook_cudnn_setting(name, partial(self._note, name))

    def restore(self) -> None:
        """Apply the script's own settings. The hooks must be off by now."""
        _apply(**self._asked_for)

    def _note(self, name: str, original: Function, value: bool) -> None:
        self._asked_for[name] = value


def _apply(benchmark: bool, deterministic: bool) -> None:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = benchmark, deterministic
