"""Makes the work come that a training does now and then, such as evaluating, and times it."""

from __future__ import annotations

import ast
import math
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

from ..evidence.loops import Loop, running_loops
from ..hub.compiler import force_eager
from ..recorders.profile import Phase, ProfileRecorder
from ..schedule.intervals import Interval, conditions_between_epochs, trainers_intervals
from ..schedule.length import innermost_first
from ..sealing.loops import LoopCutter
from ..wire.events import Finished
from ..wire.training import Unseen
from .epoch_ends import EpochEndTimer
from .length import LengthReading


class OccasionalWork(Phase):
    """It saves the profile first, in case the script breaks when it is hurried."""

    name = "timing evaluation and saving"

    def __init__(self, profile: ProfileRecorder, reading: LengthReading) -> None:
        super().__init__(profile)
        self._reading, self._finishing = reading, threading.Lock()
        self._is_done = False

    def start(self) -> bool:
        profile, files = self.profile, self.profile.files
        if not profile.device.is_traced:
            return False
        self._loops = innermost_first(running_loops(files))
        in_steps = [*self._reading.intervals, *trainers_intervals(files)]
        # The timed steps have met the ends of epochs that are this short.
        per_epoch = self._reading.length.steps_per_epoch or math.inf
        self._met_ends = int(len(profile.clean_steps_s) / per_epoch)
        uses_a_loader = profile.uses_a_loader()
        cutter = None if uses_a_loader else self._loop_cutter()
        has_epochs = uses_a_loader or profile.agreed(cutter is not None)
        self._intervals = [*in_steps, *(conditions_between_epochs(files) if has_epochs else ())]
        self.result.cannot_cut_epochs = not profile.seal.is_tight
        if self.result.cannot_cut_epochs or not (has_epochs or profile.agreed(bool(in_steps))):
            self.result.unseen += self._unseen(self._met_ends)
            return False
        profile.save(finished=True)
        force_eager(False)
        budget_s = min(self.plan.phase_budget_s, profile.seconds_left)
        self._timer = EpochEndTimer(profile, self._intervals, budget_s, self.stop)
        profile.seal.before_own_programs(self.stop)
        self._timer.start()
        self._course = self._steps(in_steps, has_epochs, cutter)
        self._is_done = next(self._course, True)
        return True

    def step_ended(self) -> None:
        self._timer.step_ended()
        self._is_done = next(self._course, True)

    def has_enough(self) -> bool:
        return self._is_done

    def stop(self, script_ended: bool = False) -> NoReturn:
        """Save the result and wait to be killed. Any thread may call this, and the first saves."""
        if self._finishing.acquire(blocking=False):
            result = self.result
            result.epoch_ends = ends = self._timer.stop(script_ended)
            result.intervals = self._timer.interval_work
            ends.steps_per_epoch = ends.steps_per_epoch or self._steps_of_the_loop()
            result.unseen += self._unseen(max(self._met_ends, len(ends.ends) - ends.is_cut_off))
            if result.host_memory is not None:
                result.host_memory.growth += self._timer.growth.found
            result.phase_ends["all"] = self.profile.steps
            self.profile.run.save("result", result)
            self.profile.run.stop(Finished())
        while True:
            time.sleep(1)

    def script_ended(self) -> None:
        self.stop(script_ended=not hasattr(sys, "last_value"))

    def _steps(
        self, in_steps: list[Interval], has_epochs: bool, cutter: LoopCutter | None
    ) -> Iterator[bool]:
        """Prepare each step, and yield that the phase is not done."""
        agreed, timer = self.profile.agreed, self._timer
        for number in range(agreed(len(in_steps))):
            # Other ranks may never reach a condition, but those that do must pass it together.
            key = agreed(in_steps[number].key if number < len(in_steps) else 0)
            timer.make_due(next((each for each in in_steps if each.key == key), None))
            yield False
        if has_epochs:
            timer.cut_epochs(cutter)
            yield False
            while not agreed(timer.is_done):
                yield False

    def _loop_cutter(self) -> LoopCutter | None:
        if len(self._loops) < 2 or self._met_ends >= 2 or not self.profile.has_steps_to_spare:
            return None
        cutter = LoopCutter(self.profile.seal, self._loops[0])
        return cutter if cutter.can_cut and _does_more(*self._loops[:2]) else None

    def _steps_of_the_loop(self) -> float | None:
        return self._reading.length.steps_per_epoch if self._timer.cuts_a_loop else None

    def _unseen(self, ends: int) -> list[Unseen]:
        """List the work that did not come, given that this many epochs have ended."""
        missed = (each for each in self._intervals if not (each.was_timed or each.is_switched_off))
        unseen = [Unseen(each.place[0], each.place[1], "condition") for each in missed]
        needed_ends = 1.0
        for inner, outer in zip(self._loops, self._loops[1:]):
            if ends < needed_ends and outer.length() > 1 and _does_more(inner, outer):
                unseen.append(Unseen(outer.file, outer.node.lineno, "outer_loop"))
            needed_ends *= outer.length()
        return unseen


def _does_more(inner: Loop, outer: Loop) -> bool:
    """Return whether a loop's body calls anything outside the loop within it."""
    within = set(ast.walk(inner.node))
    nodes = (node for statement in getattr(outer.node, "body", ()) for node in ast.walk(statement))
    return any(isinstance(node, ast.Call) and node not in within for node in nodes)
