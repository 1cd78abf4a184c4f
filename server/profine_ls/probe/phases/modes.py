"""Times steps with and without those of torch's modes that slow every step."""

from __future__ import annotations

import statistics
import sys
from functools import partial
from typing import Any, Callable

import torch

from ..frames import ProjectPaths, frames_from
from ..hub.compiler import has_compiled, is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import hook
from ..imports import ImportWatcher
from ..recorders.profile import Phase, ProfileRecorder
from ..wire.place import Place
from ..wire.training import ModeName, SeenMode

# Each mode has a function that sets it, and one that tells whether it is on.
SLOW_MODES: dict[ModeName, tuple[str, str]] = {
    "anomaly_detection": ("set_anomaly_enabled", "is_anomaly_enabled"),
    "deterministic_algorithms": (
        "use_deterministic_algorithms",
        "are_deterministic_algorithms_enabled",
    ),
}
_LEAST_SHARE = 0.05  # Less cannot be told from noise.


class ModeTiming(Phase):
    """Times one mode. A costly one stays off until the facts phase, so that no line is blamed."""

    name = "timing a mode"
    waits_for_device = True

    def __init__(self, profile: ProfileRecorder, mode: ModeName) -> None:
        super().__init__(profile)
        self._seen, self._paths = SeenMode(mode, None), ProjectPaths(profile.files)
        self._set, self._is_on = (getattr(torch, name) for name in SLOW_MODES[mode])
        self._restore: Callable[[], None] = lambda: None
        self._is_suspended = False
        self._switched_on_after = -1  # A `with` block may switch it on in every step.

    def install(self, imports: ImportWatcher) -> None:
        hook(f"torch.{SLOW_MODES[self._seen.name][0]}", self._on_set)

    def start(self) -> bool:
        profile = self.profile
        was_on = self._switched_on_after >= self.result.phase_ends["warmup"] or self._is_on()
        if not profile.agreed(was_on):
            return False
        self.result.modes.append(self._seen)
        profile.device.synchronize()
        # Compiled code is compiled again when determinism changes.
        recompiles = self._seen.name == "deterministic_algorithms" and has_compiled()
        return profile.has_steps_to_spare and not recompiles

    def step_begins(self) -> None:
        self.suspend(len(self.durations) % 2 == 1)

    def has_enough(self) -> bool:
        return self.profile.has_compared_enough(self.durations)

    def stop(self) -> None:
        seen = self._seen
        on, off = (statistics.median(self.durations[first::2]) for first in (0, 1))
        seen.share = max(0.0, 1 - off / on)
        is_costly = seen.share >= _LEAST_SHARE and seen.switch is not None
        seen.is_suspended = self.profile.agreed(is_costly)
        self.suspend(seen.is_suspended)

    def suspend(self, is_suspended: bool) -> None:
        if is_suspended and not self._is_suspended:
            self._set(False)
        elif self._is_suspended and not is_suspended:
            self._restore()
        self._is_suspended = is_suspended

    def _on_set(self, original: Function, mode: bool, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():  # The compiler sets modes aside, and puts them back.
            return original(mode, *args, **kwargs)
        self._restore = partial(original, mode, *args, **kwargs)
        if mode and not self._is_on():
            self._switched_on_after = self.profile.steps
            puts_back = any(f.f_code.co_name == "__exit__" for f in frames_from(sys._getframe()))
            file, line = self._paths.running_line(sys._getframe())
            if file and not puts_back:
                self._seen.switch = Place(file, line)
        return original(mode and not self._is_suspended, *args, **kwargs)
