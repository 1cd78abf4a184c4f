"""Reads how long the training will be, what comes in it now and then, and what follows it."""

from __future__ import annotations

from ..recorders.profile import Phase, ProfileRecorder
from ..schedule.intervals import ConditionFinder, Interval
from ..schedule.length import LOOKS, RunLength
from ..schedule.remainder import what_follows


class LengthReading(Phase):
    """It follows the counters for a few steps. Without steps to spare, it looks only once."""

    name = "reading the loops"

    def __init__(self, profile: ProfileRecorder) -> None:
        super().__init__(profile)
        self.length, self.intervals = RunLength(profile.files), list[Interval]()
        self._conditions = ConditionFinder(profile.files, lambda: profile.steps)

    def start(self) -> bool:
        self.result.unseen = what_follows(self.profile.files)
        self.step_ended()
        if self.profile.has_steps_to_spare:
            self._conditions.listen()
        else:
            self.stop()
        return self.profile.has_steps_to_spare

    def step_ended(self) -> None:
        self.length.look(self.profile.steps, self.profile.backward_passes)

    def has_enough(self) -> bool:
        return len(self.durations) >= LOOKS - 1

    def stop(self) -> None:
        self.result.planned_steps = self.length.steps
        self.result.unseen += self.length.early_exits
        # The timed steps have met what comes more often than this.
        rare = len(self.profile.clean_steps_s) / 2
        self.intervals = [found for found in self._conditions.found() if found.every > rare]
