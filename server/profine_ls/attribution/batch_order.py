"""Tells whether batches come sorted by size, so that the first steps stand for no others."""

import statistics
from collections.abc import Sequence

# Shuffled batches are in order this many times in a row only once in 360 runs.
_TELLING_BATCHES = 6
_TELLING_CHANGE = 1.1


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
