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
        for name, value in {"benchmark": False, "deterministic": True}.items():
            self._asked_for[name] = getattr(torch.backends.cudnn, name)
            setattr(torch.backends.cudnn, name, value)
            hook_cudnn_setting(name, partial(self._note, name))

    def restore(self) -> None:
        """Apply the script's own settings. The hooks must be off by now."""
        for name, value in self._asked_for.items():
            setattr(torch.backends.cudnn, name, value)

    def _note(self, name: str, original: Function, value: bool) -> None:
        self._asked_for[name] = value
