"""Divides a stretch of steps into usual steps and pauses, and both among the sampled lines."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from ..lines.activity import Activity, evaluating_functions, work_between_steps
from ..wire.training import LineTime, Work, WorkKind
from ..wire.watching import Window

# The key is a step's number and what ran in it. The value has the seconds and the count.
Samples = Mapping[tuple[int, Activity], tuple[float, int]]

_PAUSE_FACTOR, _LEAST_PAUSE_S = 2.0, 0.02
_LEAST_FOR_A_MEDIAN = 9
# A host that runs ahead of its GPU catches up in steps that only seem to pause.
_LONGEST_CATCHING_UP_S = 1.0


class Windows:
    def __init__(self, training: Collection[int], runs_ahead: bool) -> None:
        """Take the ids of the code that runs around each step."""
        self._training, self._runs_ahead = training, runs_ahead
        self._earlier: list[float] = []
        self.usual_s = 0.0

    def close(self, first_step: int, durations: Sequence[float], samples: Samples) -> Window:
        enough = max(_LEAST_FOR_A_MEDIAN, len(durations))
        recent = [*self._earlier, *durations][-enough:]
        self.usual_s, self._earlier = statistics.median_low(recent), recent[-_LEAST_FOR_A_MEDIAN:]
        limit = _PAUSE_FACTOR * self.usual_s + _LEAST_PAUSE_S
        long = {step: s for step, s in enumerate(durations, first_step) if s > limit}
        if self._runs_ahead:
            working = {step for step, activity in samples if _is_other_work(activity)}
            long = {n: s for n, s in long.items() if n in working or s > _LONGEST_CATCHING_UP_S}
        lines: dict[tuple[str, int], float] = defaultdict(float)
        kinds: dict[str, float] = defaultdict(float)
        paused, count = {}, 0
        for (step, activity), (seconds, times) in samples.items():
            if step in long:
                paused[step, activity] = seconds, times
            else:
                lines[activity.place] += seconds
                kinds[activity.kind] += seconds
                count += times
        pauses_s, sampled_s = sum(long.values()) - len(long) * self.usual_s, sum(lines.values())
        return Window(
            steps=len(durations),
            steps_s=sum(durations) - pauses_s,
            pauses_s=pauses_s,
            samples=count,
            lines=[LineTime(*place, 1000 * seconds) for place, seconds in lines.items()],
            paused_for=self.work_in(paused),
            waiting_share=(kinds["backward"] + kinds["ranks"]) / (sampled_s or 1.0),
            loading_share=kinds["loading"] / (sampled_s or 1.0),
        )

    def work_in(self, samples: Samples) -> list[Work]:
        evaluating = evaluating_functions((activity for _, activity in samples), self._training)
        work: dict[tuple[tuple[str, int], WorkKind], float] = defaultdict(float)
        for (_, activity), (seconds, _) in samples.items():
            work[work_between_steps(activity, evaluating)] += seconds
        return [Work(*place, kind, 1000 * seconds) for (place, kind), seconds in work.items()]


def _is_other_work(activity: Activity) -> bool:
    return activity.is_in_eval_mode or activity.kind in ("saving", "loading", "compiling")
