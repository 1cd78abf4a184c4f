"""Times the full collections of Python's garbage collector.

One can take as long as twenty steps and come every sixty, so that a short timing sees none or one.
"""

from __future__ import annotations

import gc
import sys
import time

from ..frames import ProjectPaths
from ..recorders.profile import Phase, ProfileRecorder
from ..wire.training import Pause

_MIDDLE, _OLDEST = 1, 2
_START_UP_STEPS = 3  # Their garbage says nothing about the others.
# With a partial collection in this many steps or fewer, a full one comes within some hundred.
_STEPS_PER_PARTIAL = 10
_ENOUGH_COLLECTIONS, _MAX_STEPS, _MAX_S = 4, 600, 6.0


class GarbageCollection(Phase):
    """Listens from the first steps on, and takes steps of its own if a full collection is near."""

    name = "timing the garbage collector"

    def __init__(self, profile: ProfileRecorder) -> None:
        super().__init__(profile)
        self._paths = ProjectPaths(profile.files)
        self._partial_after: list[int] = []  # These passes fill the oldest generation.
        self._began = 0.0

    def training_began(self) -> None:
        gc.callbacks.append(self._on_collection)

    def start(self) -> bool:
        partial = sum(step >= self.result.phase_ends["warmup"] for step in self._partial_after)
        steps = len(self.profile.clean_steps_s)
        is_frequent = partial > 1 and partial * _STEPS_PER_PARTIAL >= steps
        if self.profile.has_steps_to_spare and self.profile.agreed(is_frequent):
            return True
        self.stop()
        return False

    def has_enough(self) -> bool:
        steps = self.durations
        is_late = sum(steps) >= min(_MAX_S, self.plan.phase_budget_s)
        is_late = is_late or len(steps) >= min(_MAX_STEPS, self.profile.most_steps)
        return self.profile.agreed(is_late or len(self.result.collections) >= _ENOUGH_COLLECTIONS)

    def stop(self) -> None:
        gc.callbacks.remove(self._on_collection)

    def _on_collection(self, phase: str, details: dict[str, int]) -> None:
        steps = self.profile.steps
        if phase == "start":
            self._began = time.perf_counter()
        elif details["generation"] == _MIDDLE:
            self._partial_after.append(steps)
        elif details["generation"] == _OLDEST and steps >= _START_UP_STEPS:
            ms = (time.perf_counter() - self._began) * 1000
            place = self._paths.running_line(sys._getframe())
            self.result.collections.append(Pause(*place, steps + 1, ms))
