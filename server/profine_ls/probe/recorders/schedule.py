"""When each phase of a profile has had enough steps."""

from __future__ import annotations

import statistics
from dataclasses import replace
from typing import Any, TypeVar

import torch

from ..wire.jobs import ProfilePlan
from ..wire.results import LineSample

_Decision = TypeVar("_Decision", bool, int)

_USUAL_STEPS = 30
_MAX_WARMUP_STEPS = 120
_MAX_TIMED_STEPS = 1000
_MIN_TIMED_S = 1.0
# At this rate of lines and calls, the line timer may cost a tenth of the step.
_DENSE_EVENTS_PER_S = 200_000
_SAMPLED_S = 2.0
_VIEWED_STEPS, _VIEWED_S = 10, 1.0
_OBSERVED_S = 1.0
_TRANSFORM_STEPS = 4
_COMPARED_STEPS, _COMPARED_S = 30, 3.0
# With a partial collection in this many steps or fewer, a full one comes within some hundred.
_STEPS_PER_PARTIAL_COLLECTION = 10
_COLLECTIONS, _COLLECTED_STEPS, _COLLECTED_S = 4, 600, 6.0
_STABILITY_WINDOW = 10
_STABLE_WITHIN = 0.1


class Schedule:
    """Each method takes the durations, in seconds, of the phase's steps so far."""

    def __init__(self, plan: ProfilePlan) -> None:
        self._plan = plan
        self._budget_s = plan.phase_budget_s
        self._group: Any = None
        self._wanted_line_steps = _USUAL_STEPS
        self.clean_step_s = 0.0

    def agree_across_ranks(self) -> None:
        """Ranks must change phase at the same step, so from now on the first rank decides."""
        self._group = torch.distributed.new_group(backend="gloo")

    def warmed_up(self, steps: list[float]) -> bool:
        if self._plan.warmup is not None:
            return len(steps) >= self._plan.warmup
        # The first step holds start-up and compilation, which say nothing about the others.
        out_of_time = len(steps) >= 3 and sum(steps[1:]) >= self._budget_s / 2
        settled = len(steps) >= _USUAL_STEPS and _stable(steps)
        done = self.shared(out_of_time or settled or len(steps) >= _MAX_WARMUP_STEPS)
        if done and self._group is not None:
            self._fix_timed_steps(statistics.median(steps[1:][-_STABILITY_WINDOW:]))
        return done

    def timed_enough(self, steps: list[float]) -> bool:
        if self._plan.timed is not None:
            return len(steps) >= self._plan.timed
        if self._group is not None:
            self._fix_timed_steps(steps[0])
            return False
        return len(steps) >= self._timed_steps(sum(steps) / len(steps))

    def plan_line_timing(self, timed: list[float]) -> None:
        """If some clean steps were slow, time the lines for long enough to meet them again."""
        self.clean_step_s = statistics.median(timed)
        limit = 2 * self.clean_step_s
        if sum(step > limit for step in timed) >= 2:
            self._wanted_line_steps = max(_USUAL_STEPS, len(timed))

    def lines_timed_enough(self, steps: list[float]) -> bool:
        if self._plan.line_timed is not None:
            return len(steps) >= self._plan.line_timed
        return bool(self.shared(len(steps) >= self._line_steps(statistics.fmean(steps))))

    def needs_sampling(self, line_steps: list[list[LineSample]]) -> bool:
        events = (sum(line.hits + line.calls for line in step) for step in line_steps)
        slowed = statistics.median(events) > _DENSE_EVENTS_PER_S * self.clean_step_s
        return self.has_steps_to_spare and self.shared(slowed)

    @property
    def has_steps_to_spare(self) -> bool:
        """The count is fixed for a script that ended too soon."""
        return self._plan.line_timed is None

    def expects_collections(self, partial: int, steps: int) -> bool:
        is_frequent = partial > 1 and partial * _STEPS_PER_PARTIAL_COLLECTION >= steps
        return self.has_steps_to_spare and self.shared(is_frequent)

    def collected_enough(self, steps: list[float], collections: int) -> bool:
        is_late = sum(steps) >= min(_COLLECTED_S, self._budget_s) or len(steps) >= _COLLECTED_STEPS
        return self.shared(is_late or collections >= _COLLECTIONS)

    def compared_enough(self, steps: list[float]) -> bool:
        is_late = len(steps) >= 4 and sum(steps) >= min(_COMPARED_S, self._budget_s)
        return self.shared(is_late or len(steps) >= _COMPARED_STEPS)

    def transformed_enough(self, steps: list[float]) -> bool:
        return self.shared(len(steps) >= _TRANSFORM_STEPS or sum(steps) >= _VIEWED_S)

    def sampled_enough(self, steps: list[float]) -> bool:
        done = sum(steps) >= _SAMPLED_S or len(steps) >= _MAX_TIMED_STEPS
        return self.shared(done and len(steps) >= 2)

    def viewed_enough(self, steps: list[float]) -> bool:
        if self._plan.viewed is not None:
            return len(steps) >= self._plan.viewed
        return self.shared(len(steps) >= _VIEWED_STEPS or sum(steps) >= _VIEWED_S)

    def observed_enough(self, steps: list[float]) -> bool:
        """Two steps show what varies; more show work that does not run in every step."""
        is_enough = len(steps) >= 2 and sum(steps) >= _OBSERVED_S
        return self.shared(is_enough or len(steps) >= self._plan.observed)

    @property
    def has_time_to_observe(self) -> bool:
        return bool(self._plan.observed) and 10 * self.clean_step_s < self._budget_s

    def _timed_steps(self, step_s: float) -> int:
        wanted = min(max(_USUAL_STEPS, _MIN_TIMED_S / step_s), _MAX_TIMED_STEPS)
        return int(max(3, min(wanted, self._budget_s / step_s)))

    def _line_steps(self, step_s: float) -> int:
        return int(max(2, min(self._wanted_line_steps, self._budget_s / 2 / step_s)))

    def _fix_timed_steps(self, step_s: float) -> None:
        # Once, so that no talk between ranks falls into the clean timing.
        if self._plan.timed is None:
            self._plan = replace(self._plan, timed=self.shared(self._timed_steps(step_s)))

    def shared(self, value: _Decision) -> _Decision:
        if self._group is None:
            return value
        message = torch.tensor([int(value)], device="cpu")
        torch.distributed.broadcast(message, src=0, group=self._group)
        return type(value)(message.item())


def _stable(steps: list[float]) -> bool:
    latest = statistics.median(steps[-_STABILITY_WINDOW:])
    before = statistics.median(steps[-2 * _STABILITY_WINDOW : -_STABILITY_WINDOW])
    return before <= latest * (1 + _STABLE_WITHIN)
