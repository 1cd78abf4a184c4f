"""Makes cuDNN choose the same algorithms in every run.

Its search picks whichever is fastest at that moment. Two of them can move a ResNet-50's gradients
by more than a percent.
"""

from __future__ import annotations

import torch

from ..hub.torch_hooks import hook_cudnn_setting


def install() -> None:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = False, True
    for name in ("benchmark", "deterministic"):
        hook_cudnn_setting(name, lambda original, value: None)
