"""Compares loss curves."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from profine_ls.comparison.tolerances import CONTROL_FACTOR
from profine_ls.records.reasons import Reason, because

Losses = Sequence[float | None]

# Past this, rounding differences may have grown into different, equally valid, trainings.
COMPARED_STEPS = 30
_NOISE_ALLOWANCE = 4  # The unit is standard errors.
# Two curves that have parted still cross, so a control's gap counts from a little further on.
_LOOK_AHEAD = 2


@dataclass(frozen=True)
class LossTolerance:
    rtol: float
    atol: float
    is_fixed: bool = False  # The user chose it, so no control widens it.

    def of(self, loss: float) -> float:
        return self.atol + self.rtol * abs(loss)


def stepwise_difference(
    first: Losses, second: Losses, tolerance: LossTolerance, controls: Sequence[Losses] = ()
) -> Reason | None:
    for step, before, after in _comparable(first, second):
        if after is None:
            return because("loss_not_finite", step=step, before=before)
        so_far = first[: step + _LOOK_AHEAD]
        strayed = max((abs(gap) for run in controls for gap in _gaps(so_far, run)), default=0.0)
        explained = 0.0 if tolerance.is_fixed else CONTROL_FACTOR * strayed
        if abs(after - before) > tolerance.of(before) + explained:
            return because("loss", step=step, before=before, after=after)
    return None


def mean_difference(
    first: Losses, second: Losses, tolerance: LossTolerance, controls: Sequence[Losses] = ()
) -> Reason | None:
    """Compare the mean losses, for runs that draw different random numbers."""
    steps = _comparable(first, second)
    if any(after is None for _, _, after in steps):
        return stepwise_difference(first, second, LossTolerance(0.0, math.inf))
    gaps = _gaps(first, second)
    if len(gaps) < 2:
        return None
    mean, gap = statistics.fmean(before for _, before, _ in steps), statistics.fmean(gaps)
    noise = _NOISE_ALLOWANCE * statistics.stdev(gaps) / math.sqrt(len(gaps))
    strayed = max((abs(statistics.fmean(_gaps(first, run) or [0])) for run in controls), default=0)
    explained = 0.0 if tolerance.is_fixed else CONTROL_FACTOR * strayed
    if abs(gap) > tolerance.of(mean) + noise + explained:
        return because("mean_loss", steps=len(gaps), before=mean, after=mean + gap)
    return None


def relative_gaps(first: Losses, second: Losses) -> list[float]:
    steps = _comparable(first, second)
    return [abs(after / before - 1) for _, before, after in steps if before and after is not None]


def _gaps(first: Losses, second: Losses) -> list[float]:
    return [after - before for _, before, after in _comparable(first, second) if after is not None]


def _comparable(first: Losses, second: Losses) -> list[tuple[int, float, float | None]]:
    steps = enumerate(zip(first[:COMPARED_STEPS], second, strict=False), 1)
    return [(step, before, after) for step, (before, after) in steps if before is not None]
