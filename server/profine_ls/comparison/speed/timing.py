"""Is it faster? Pairs of runs are the samples; steps within a run are not independent."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from profine_ls.records.changes import Speedup

CONFIDENCE = 0.95
# The interval is looked at after these numbers of pairs. Each look spends a part of the error
# rate, so stopping at the first decisive one keeps the overall confidence.
LOOKS = {3: 0.3, 5: 0.3, 8: 0.2, 12: 0.2}
MIN_PAIRS, MAX_PAIRS = min(LOOKS), max(LOOKS)


class Pair(NamedTuple):
    """Total time of each side over the same steps."""

    baseline_ms: float
    candidate_ms: float


def ratio(pairs: Sequence[Pair]) -> float:
    return sum(pair.baseline_ms for pair in pairs) / sum(pair.candidate_ms for pair in pairs)


def speedup(pairs: Sequence[Pair]) -> Speedup:
    """With fewer pairs than the next look needs, that look's error rate is spent early."""
    from scipy.special import stdtrit  # slow to import, and only benchmarks need it

    estimate = ratio(pairs)
    logs = [math.log(pair.baseline_ms / pair.candidate_ms) for pair in pairs]
    error_rate = (1 - CONFIDENCE) * next(part for look, part in LOOKS.items() if look >= len(pairs))
    standard_error = statistics.stdev(logs) / math.sqrt(len(logs))
    margin = math.exp(float(stdtrit(len(logs) - 1, 1 - error_rate / 2)) * standard_error)
    return Speedup(estimate=estimate, low=estimate / margin, high=estimate * margin)


def pair_up(
    baseline: Sequence[float | None], candidate: Sequence[float | None], warmup: int
) -> tuple[list[float], list[float]]:
    """The times of the steps that both sides timed."""
    steps = list(zip(baseline, candidate, strict=False))[warmup:]
    both = [(first, second) for first, second in steps if first is not None and second is not None]
    return [first for first, _ in both], [second for _, second in both]
