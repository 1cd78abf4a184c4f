"""Tells whether the first steps stand for the others, as they do not if batches come sorted."""

import statistics
from collections.abc import Sequence

# Shuffled batches are in order this many times in a row only once in 360 runs.
_TELLING_BATCHES = 6
_TELLING_CHANGE = 1.1
_FEWEST_STEPS, _UNEVEN = 4, 1.25


def is_sorted_by_size(sizes: Sequence[int], step_ms: Sequence[float]) -> bool:
    """Return whether the inputs only grow or only shrink. If few were seen, the time must too."""
    if len(set(sizes)) < 3 or list(sizes) not in (sorted(sizes), sorted(sizes, reverse=True)):
        return False
    if len(set(sizes)) >= _TELLING_BATCHES:
        return True
    if not (third := len(step_ms) // 3):
        return False
    change = statistics.median(step_ms[-third:]) / statistics.median(step_ms[:third])
    return (change if sizes[-1] > sizes[0] else 1 / change) > _TELLING_CHANGE


def epoch_factor(first_ms: Sequence[float], spread_ms: Sequence[float]) -> float | None:
    """Return how much longer steps from across the epoch take than the first steps.

    It is 1 if they are alike, and None if there are too few to tell.
    """
    if min(len(first_ms), len(spread_ms)) < _FEWEST_STEPS - 1 or len(spread_ms) < _FEWEST_STEPS:
        return None
    factor = _mean_without_a_stall(spread_ms) / _mean_without_a_stall(first_ms)
    return factor if max(factor, 1 / factor) > _UNEVEN else 1.0


def _mean_without_a_stall(step_ms: Sequence[float]) -> float:
    """Count the longest step as the second longest, since it may have evaluated or compiled."""
    *others, _ = sorted(step_ms)
    return statistics.fmean([*others, others[-1]])
