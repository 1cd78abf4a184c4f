"""When each phase of a profile has had enough steps."""

from __future__ import annotations

import statistics
from typing import Any

_USUAL_STEPS = 30
_MAX_WARMUP_STEPS = 120
_MAX_TIMED_STEPS = 1000
_MIN_TIMED_S = 1.0
_STABILITY_WINDOW = 10
_STABLE_WITHIN = 0.1


class Schedule:
    """Each method takes the durations, in seconds, of the phase's steps so far."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = dict(plan)
        self._budget_s: float = plan["phase_budget_s"]

    def fix_counts(self) -> None:
        """Ranks must change phase at the same step, so their clocks can have no say."""
        for phase in ("warmup", "timed", "line_timed"):
            if self._plan[phase] is None:
                self._plan[phase] = _USUAL_STEPS

    def warmed_up(self, steps: list[float]) -> bool:
        if self._plan["warmup"] is not None:
            return bool(len(steps) >= self._plan["warmup"])
        # The first step holds start-up and compilation, which say nothing about the others.
        if len(steps) >= 3 and sum(steps[1:]) >= self._budget_s / 2:
            return True
        return len(steps) >= _MAX_WARMUP_STEPS or (len(steps) >= _USUAL_STEPS and _stable(steps))

    def timed_enough(self, steps: list[float]) -> bool:
        if self._plan["timed"] is not None:
            return bool(len(steps) >= self._plan["timed"])
        if len(steps) >= _MAX_TIMED_STEPS or (len(steps) >= 3 and sum(steps) >= self._budget_s):
            return True
        return len(steps) >= _USUAL_STEPS and sum(steps) >= _MIN_TIMED_S

    def lines_timed_enough(self, steps: list[float]) -> bool:
        if self._plan["line_timed"] is not None:
            return bool(len(steps) >= self._plan["line_timed"])
        return len(steps) >= _USUAL_STEPS or (len(steps) >= 2 and sum(steps) >= self._budget_s / 2)


def _stable(steps: list[float]) -> bool:
    latest = statistics.median(steps[-_STABILITY_WINDOW:])
    before = statistics.median(steps[-2 * _STABILITY_WINDOW : -_STABILITY_WINDOW])
    return before <= latest * (1 + _STABLE_WITHIN)
