"""Compares loss curves."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

Losses = Sequence[float | None]

# Past this, rounding differences may have grown into different, equally valid, trainings.
COMPARED_STEPS = 30
_NOISE_ALLOWANCE = 4  # standard errors


@dataclass(frozen=True)
class LossTolerance:
    rtol: float
    atol: float

    def of(self, loss: float) -> float:
        return self.atol + self.rtol * abs(loss)


def stepwise_difference(first: Losses, second: Losses, tolerance: LossTolerance) -> str | None:
    for step, before, after in _comparable(first, second):
        if after is None:
            return f"loss at step {step} was {before:.6g} and is not finite"
        if abs(after - before) > tolerance.of(before):
            return f"loss at step {step} was {before:.6g} and is {after:.6g}"
    return None


def mean_difference(first: Losses, second: Losses, tolerance: LossTolerance) -> str | None:
    """For runs that draw different random numbers."""
    steps = _comparable(first, second)
    if any(after is None for _, _, after in steps):
        return stepwise_difference(first, second, LossTolerance(0.0, math.inf))
    gaps = [after - before for _, before, after in steps if after is not None]
    if len(gaps) < 2:
        return None
    mean, gap = statistics.fmean(before for _, before, _ in steps), statistics.fmean(gaps)
    noise = _NOISE_ALLOWANCE * statistics.stdev(gaps) / math.sqrt(len(gaps))
    if abs(gap) > tolerance.of(mean) + noise:
        return f"mean loss over {len(gaps)} steps was {mean:.6g} and is {mean + gap:.6g}"
    return None


def _comparable(first: Losses, second: Losses) -> list[tuple[int, float, float | None]]:
    steps = enumerate(zip(first[:COMPARED_STEPS], second, strict=False), 1)
    return [(step, before, after) for step, (before, after) in steps if before is not None]
