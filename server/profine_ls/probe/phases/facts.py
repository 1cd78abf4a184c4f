"""Records what the step does, from which the rules build their fixes."""

from __future__ import annotations

import contextlib
import sys

from ..devices.xla import Xla
from ..facts.objects import Loaders
from ..facts.observer import FactObserver
from ..hub.compiler import force_eager, has_compiled
from ..imports import ImportWatcher
from ..profilers.padding import PaddingWatcher
from ..recorders.profile import Phase, ProfileRecorder
from .modes import ModeTiming

_OBSERVED_S = 1.0


class FactPhase(Phase):
    name = "watching the step"

    def __init__(self, profile: ProfileRecorder, modes: list[ModeTiming]) -> None:
        super().__init__(profile)
        self._modes, self._padding = modes, PaddingWatcher(profile.files)
        self._loaders = Loaders(profile.inventory, profile.files)
        self._observer = FactObserver(profile.files, profile.inventory, self._loaders)

    def install(self, imports: ImportWatcher) -> None:
        if self.plan.target is None:
            self.profile.inventory.watch_origins(imports)
            self._loaders.install()

    def start(self) -> bool:
        if isinstance(self.profile.device, Xla):  # Reading its tensors would run their graph.
            return False
        for mode in self._modes:
            mode.suspend(False)
        if has_compiled():  # Compiled code hides its calls.
            force_eager(True)
        self._observer.start()
        self._padding.start()
        return True

    def step_ended(self) -> None:
        self._observer.step_ended()

    def has_enough(self) -> bool:
        """Return whether to stop. Two steps show what varies, and more show occasional work."""
        steps = self.durations
        is_long = len(steps) >= 2 and sum(steps) >= _OBSERVED_S
        is_late = 2 * steps[-1] > self.profile.seconds_left
        return self.profile.agreed(is_long or is_late or len(steps) >= self.plan.observed)

    def stop(self) -> None:
        self.result.facts = self._observer.summary(self.plan.options)
        with contextlib.suppress(RuntimeError):
            self.result.padding = self._padding.summary()

    def script_ended(self) -> None:
        """Finish the profile, even without facts if watching so closely has broken a step."""
        if self.durations:
            self.stop()
        if self.durations or hasattr(sys, "last_value"):
            self.profile.finish()
