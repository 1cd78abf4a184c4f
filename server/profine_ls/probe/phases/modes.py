"""Times steps with and without those of torch's modes that slow every step."""

from __future__ import annotations

import statistics
import sys
from functools import partial
from typing import Any, Callable, NamedTuple

import torch

from ..frames import ProjectPaths, frames_from
from ..host.resources import cores_for_this_rank
from ..hub.compiler import has_compiled, is_compiling
from ..hub.patching import Function
from ..hub.torch_hooks import hook
from ..imports import ImportWatcher
from ..recorders.profile import Phase, ProfileRecorder
from ..wire.place import Place
from ..wire.training import ModeName, SeenMode

_LEAST_SHARE = 0.05  # Less cannot be told from noise.


class _Switch(NamedTuple):
    setter: str  # This function of torch takes the mode's value.
    getter: str
    quick_value: Callable[[], int]  # Any greater value turns the mode on.


SLOW_MODES: dict[ModeName, _Switch] = {
    "anomaly_detection": _Switch("set_anomaly_enabled", "is_anomaly_enabled", bool),
    "deterministic_algorithms": _Switch(
        "use_deterministic_algorithms", "are_deterministic_algorithms_enabled", bool
    ),
    "extra_threads": _Switch("set_num_threads", "get_num_threads", cores_for_this_rank),
}


class ModeTiming(Phase):
    """Times one mode. A costly one stays off until the facts phase, so that no line is blamed."""

    name = "timing a mode"
    waits_for_device = True

    def __init__(self, profile: ProfileRecorder, mode: ModeName) -> None:
        super().__init__(profile)
        self._seen, self._paths = SeenMode(mode, None), ProjectPaths(profile.files)
        self._switch = switch = SLOW_MODES[mode]
        self._set, self._get = getattr(torch, switch.setter), getattr(torch, switch.getter)
        self._restore: Callable[[], None] | None = None
        self._is_suspended = False
        self._switched_on_after = -1  # A `with` block may switch it on in every step.

    def install(self, imports: ImportWatcher) -> None:
        hook(f"torch.{self._switch.setter}", self._on_set)

    def start(self) -> bool:
        profile = self.profile
        was_on = self._switched_on_after >= self.result.phase_ends["warmup"] or self._is_on()
        if not profile.agreed(was_on):
            return False
        self.result.modes.append(self._seen)
        self._restore = self._restore or partial(self._set, self._get())
        profile.device.synchronize()
        # Compiled code is compiled again when determinism or the number of threads changes.
        recompiles = self._seen.name != "anomaly_detection" and has_compiled()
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
            self._set(self._switch.quick_value())
        elif self._is_suspended and not is_suspended and self._restore:
            self._restore()
        self._is_suspended = is_suspended

    def _is_on(self) -> bool:
        return bool(self._get() > self._switch.quick_value())

    def _on_set(self, original: Function, mode: int, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():  # The compiler sets modes aside, and puts them back.
            return original(mode, *args, **kwargs)
        self._restore, quick = partial(original, mode, *args, **kwargs), self._switch.quick_value()
        if mode > quick and mode != self._get():
            self._switched_on_after = self.profile.steps
            puts_back = any(f.f_code.co_name == "__exit__" for f in frames_from(sys._getframe()))
            file, line = self._paths.running_line(sys._getframe())
            if file and not puts_back:
                self._seen.switch = Place(file, line)
        return original(min(mode, quick) if self._is_suspended else mode, *args, **kwargs)
