"""Keeps a run of the check within its memory, and away from what ends a real training."""

from __future__ import annotations

import os
import socket
import sys
import threading
import time
from types import FrameType
from typing import Any, Callable

import torch

from ..devices.torch_device import Device
from ..imports import ProjectFiles

_POLL_S = 0.02
_PROGRAM_EVENTS = ("subprocess.Popen", "os.system")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def watch_memory(limit_bytes: int, on_gpu: bool, on_excess: Callable[[], None]) -> None:
    def peak_bytes() -> int:
        if on_gpu:
            return torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
        return Device(torch.device("cpu")).peak_memory() or 0

    def watch() -> None:
        while peak_bytes() <= limit_bytes:
            time.sleep(_POLL_S)
        on_excess()

    threading.Thread(target=watch, daemon=True).start()


def watch_outside_effects(files: ProjectFiles, before_effect: Callable[[], None]) -> None:
    """A script that reaches its end early would upload a model that has hardly been trained."""
    process = os.getpid()

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect":
            is_effect = arguments[0].family in (socket.AF_INET, socket.AF_INET6)
        elif event in _PROGRAM_EVENTS:  # the compiler starts programs too
            is_effect = files.relative(_caller(sys._getframe(1))) is not None
        else:
            return
        if is_effect and os.getpid() == process:
            before_effect()

    sys.addaudithook(hear)


def _caller(frame: FrameType) -> str:
    """The file of the innermost frame that is not in the standard library."""
    name = frame.f_code.co_filename
    is_standard = name.startswith((_STANDARD_LIBRARY, "<")) and "-packages" not in name
    return _caller(frame.f_back) if is_standard and frame.f_back else name
