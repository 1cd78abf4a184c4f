"""Records the times that the tables of actions and of functions show."""

from __future__ import annotations

from ..profilers.actions import Actions
from ..profilers.calls import CallCounter
from ..recorders.profile import Phase
from ..wire.results import ActionTotals, FunctionTotals

_VIEWED_STEPS, _VIEWED_S = 10, 1.0


class ActionTiming(Phase):
    """Times hooks and ranges. The first step does not count, as some begin in the step before."""

    name = "timing actions"

    def start(self) -> bool:
        self._actions = Actions()
        self._actions.start()
        return True

    def step_ended(self) -> None:
        if len(self.durations) == 1:
            self._actions.take()

    def has_enough(self) -> bool:
        return len(self.durations) > 1 and _has_enough(self, self.durations[1:])

    def stop(self) -> None:
        self._actions.stop()
        steps = self.durations[1:]
        self.result.actions = ActionTotals(len(steps), 1000 * sum(steps), self._actions.take())


class CallCounting(Phase):
    name = "counting calls"

    def start(self) -> bool:
        self._counter = CallCounter(self.profile.files)
        self._counter.start()
        return True

    def has_enough(self) -> bool:
        return _has_enough(self, self.durations)

    def stop(self) -> None:
        if (functions := self._counter.take()) is not None:
            steps = self.durations
            self.result.functions = FunctionTotals(len(steps), 1000 * sum(steps), functions)


def _has_enough(phase: Phase, steps: list[float]) -> bool:
    if phase.plan.viewed is not None:
        return len(steps) >= phase.plan.viewed
    return phase.profile.agreed(len(steps) >= _VIEWED_STEPS or sum(steps) >= _VIEWED_S)
