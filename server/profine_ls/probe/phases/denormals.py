"""Times steps before and after denormal floats are flushed to zero, which cannot be undone."""

from __future__ import annotations

import statistics
import sys

from ..facts.denormals import flush_denormals, have_denormals
from ..frames import ProjectPaths
from ..recorders.profile import Phase
from ..wire.place import Place
from ..wire.training import SeenMode

_STEPS = 8  # Each side gets this many.


class DenormalTiming(Phase):
    name = "timing denormals"

    def start(self) -> bool:
        profile = self.profile
        if not profile.agreed(have_denormals(profile.inventory.optimizers.values())):
            return False
        file, line = ProjectPaths(profile.files).running_line(sys._getframe())
        self._seen = SeenMode("denormals", Place(file, line) if file else None)
        self.result.modes.append(self._seen)
        has_time = 2 * _STEPS * profile.clean_step_s < self.plan.phase_budget_s
        return profile.has_steps_to_spare and profile.agreed(has_time)

    def step_ended(self) -> None:
        if len(self.durations) == _STEPS:
            flush_denormals(self.profile.inventory.optimizers.values())

    def has_enough(self) -> bool:
        return len(self.durations) >= 2 * _STEPS

    def stop(self) -> None:
        before, after = self.durations[:_STEPS], self.durations[_STEPS:]
        self._seen.share = max(0.0, 1 - statistics.median(after) / statistics.median(before))
