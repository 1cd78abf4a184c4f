"""Turns the timing and the equivalence check into one verdict."""

import math

from profine_ls.comparison.speed.timing import MAX_PAIRS
from profine_ls.records.changes import Equivalence, Speedup, Verdict
from profine_ls.records.reasons import Reason, because

NOTICEABLE = 0.03
_DISTURBING_LOAD = 0.3


def timing_verdict(speedup: Speedup) -> Verdict:
    if speedup.low > 1 and speedup.estimate >= 1 + NOTICEABLE:
        return "faster"
    if speedup.high < 1 and speedup.estimate <= 1 - NOTICEABLE:
        return "slower"
    if speedup.low >= 1 - NOTICEABLE and speedup.high <= 1 + NOTICEABLE:
        return "no_change"
    return "inconclusive"


def verdict(speedup: Speedup | None, equivalence: Equivalence) -> Verdict:
    if equivalence.status == "different":
        return "incorrect"
    return timing_verdict(speedup) if speedup and equivalence.status == "same" else "inconclusive"


def margin(speedup: Speedup) -> float:
    """Return how far the interval reaches above the estimate, as a fraction of it."""
    return speedup.high / speedup.estimate - 1


def is_decided(speedup: Speedup) -> bool:
    """Return whether there is a verdict, or the interval is narrow but near the threshold."""
    return timing_verdict(speedup) != "inconclusive" or margin(speedup) <= NOTICEABLE / 2


def why_undecided(speedup: Speedup, pairs: int, other_load: float, pair_s: float) -> Reason:
    """Return why the timing gave no verdict. `other_load` is a number of cores."""
    if is_decided(speedup):
        return because("near_threshold", threshold=NOTICEABLE)
    if other_load >= _DISTURBING_LOAD:
        return because("other_load", cores=other_load)
    size = abs(speedup.estimate - 1)
    deciding_margin = size if size >= NOTICEABLE else max(NOTICEABLE - size, NOTICEABLE / 2)
    needed = math.ceil(pairs * (margin(speedup) / deciding_margin) ** 2)
    if pairs >= MAX_PAIRS or needed > MAX_PAIRS:
        return because("uneven_steps", pairs=pairs)
    seconds = round_up(max(1, needed - pairs) * pair_s)
    return because("too_few_pairs", pairs=pairs, seconds=seconds)


def round_up(seconds: float) -> int:
    """Round the seconds up to a budget that leaves some room."""
    return 10 * math.ceil(1.2 * seconds / 10)
