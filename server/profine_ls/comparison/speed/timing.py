"""Estimates a speedup. Pairs of runs are the samples, and their blocks show how noisy one is.

The spread of two or three pairs says little by itself. So it is pooled with the spread that the
blocks predict, as in a moderated t-test, and is never taken to be less than was seen.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from profine_ls.records.changes import Speedup

CONFIDENCE = 0.95
# The interval is looked at after these numbers of pairs, each time at this error rate. Stopping at
# the first decisive look then keeps the overall confidence (Pocock's boundary).
LOOKS, _ERROR_AT_A_LOOK = (2, 3, 5, 8, 12, 18, 27, 40), 0.008
MIN_PAIRS, MAX_PAIRS = min(LOOKS), max(LOOKS)

_BLOCKS = 8
_PREDICTION_WEIGHT = 4  # The unit is degrees of freedom.
# Whole processes differ too, as by their memory layout, and no block shows that. This much is
# allowed for at first, and less as pairs come in to show how much there is.
_UNSEEN_SPREAD = 0.1
_DRIFT = 0.03  # This spread is added if whole runs alternate.
_WITH_TWO_BASELINES = 3 / 4  # Averaging one side's two runs leaves this much of a pair's variance.
_USUAL_SPREAD, _ROUGH_ERROR = 0.015, 0.2
_LARGE = 1.2  # One pair's wide interval must lie wholly beyond this factor.


class Pair(NamedTuple):
    """Holds the times of the same steps on each side."""

    baseline_ms: list[float]
    candidate_ms: list[float]


def is_a_look(pairs: int) -> bool:
    """Return whether the interval is tested at this count. A resumed search may pass LOOKS."""
    return pairs in LOOKS or (pairs % (MAX_PAIRS // 2) == 0 and pairs > MAX_PAIRS)


def ratio(pairs: Sequence[Pair]) -> float:
    before = sum(sum(pair.baseline_ms) for pair in pairs)
    return before / sum(sum(pair.candidate_ms) for pair in pairs)


def speedup(pairs: Sequence[Pair], took_turns: bool = True, drift: float | None = None) -> Speedup:
    """Estimate a speedup. If the first pair was made by `around`, `drift` comes from there."""
    spread = _UNSEEN_SPREAD / len(pairs) + (0.0 if took_turns else _DRIFT)
    usual = _with_interval(pairs, spread, _ERROR_AT_A_LOOK)
    if drift is None or len(pairs) > 1:
        return usual
    # The baseline against itself is one sample of how far two processes differ. It never narrows
    # the interval, since a machine may be slow for both of those runs and fast in between.
    freedom = _PREDICTION_WEIGHT + 1
    pooled = (_PREDICTION_WEIGHT * spread**2 + drift**2) / freedom
    standard_error = math.sqrt(_noise(pairs) + _WITH_TWO_BASELINES * pooled)
    seen = _interval(usual.estimate, _margin(standard_error, freedom, _ERROR_AT_A_LOOK))
    return min(usual, seen, key=lambda each: each.low)


def is_large(found: Speedup) -> bool:
    """Return whether a change is so large that one pair of runs decides it."""
    return found.low > _LARGE or found.high < 1 / _LARGE


def least_gain(pairs: int) -> float:
    """Return the smallest gain that this many pairs can prove on a quiet machine."""
    spread = math.hypot(_UNSEEN_SPREAD / pairs, _USUAL_SPREAD)
    return _margin(spread / math.sqrt(pairs), _PREDICTION_WEIGHT + pairs - 1, _ERROR_AT_A_LOOK) - 1


def around(earlier: Pair, later: Pair) -> tuple[Pair, float]:
    """Merge two pairs that share the candidate's run. Return the log ratio of the baselines too."""
    both = zip(earlier.baseline_ms, later.baseline_ms, strict=False)
    drift = abs(math.log(ratio([earlier]) / ratio([later])))
    means = [(first + second) / 2 for first, second in both]
    return Pair(means, earlier.candidate_ms[: len(means)]), drift


def rough_speedup(pairs: Sequence[Pair], took_turns: bool = True) -> Speedup:
    """Estimate a speedup with a loose interval, which is only for choosing among edits."""
    return _with_interval(pairs, _USUAL_SPREAD + (0.0 if took_turns else _DRIFT), _ROUGH_ERROR)


def pair_up(
    baseline: Sequence[float | None], candidate: Sequence[float | None], warmup: int
) -> Pair:
    """Pair the times of the steps after the warm-up that both sides timed."""
    steps = list(zip(baseline, candidate, strict=False))[warmup:]
    both = [(first, second) for first, second in steps if first is not None and second is not None]
    return Pair([first for first, _ in both], [second for _, second in both])


def _with_interval(pairs: Sequence[Pair], spread: float, error_rate: float) -> Speedup:
    logs = _weighted_deviations(pairs)
    seen = statistics.variance(logs) if len(logs) > 1 else 0.0
    predicted = _noise(pairs) + spread**2
    freedom = _PREDICTION_WEIGHT + len(logs) - 1
    pooled = (_PREDICTION_WEIGHT * predicted + (len(logs) - 1) * seen) / freedom
    standard_error = math.sqrt(max(pooled, seen) / len(logs))
    return _interval(ratio(pairs), _margin(standard_error, freedom, error_rate))


def _interval(estimate: float, margin: float) -> Speedup:
    return Speedup(estimate=estimate, low=estimate / margin, high=estimate * margin)


def _margin(standard_error: float, freedom: int, error_rate: float) -> float:
    from scipy.special import stdtrit  # It is slow to import, and only benchmarks need it.

    return math.exp(float(stdtrit(freedom, 1 - error_rate / 2)) * standard_error)


def _weighted_deviations(pairs: Sequence[Pair]) -> list[float]:
    """Return how far each pair moves the log of the estimate, times the number of pairs.

    A pair that met other load took longer. It weighs more in the estimate, and strays furthest.
    """
    before, after = ([sum(ms) for ms in side] for side in zip(*pairs, strict=True))
    usual = statistics.fmean(before), statistics.fmean(after)
    return [old / usual[0] - new / usual[1] for old, new in zip(before, after, strict=True)]


def _noise(pairs: Sequence[Pair]) -> float:
    """Estimate the variance of one pair's log ratio from its blocks.

    What two pairs have in common at a block, such as an evaluation, is the script's own rhythm.
    """
    variances = [
        _variance_of_sum([a - b for a, b in zip(_effects(first), _effects(second), strict=True)])
        / 2
        for first, second in pairwise(pairs)
        if len(first.baseline_ms) == len(second.baseline_ms)
    ]
    return statistics.fmean(variances or [_variance_of_sum(_effects(pair)) for pair in pairs])


def _effects(pair: Pair) -> list[float]:
    """Return how far each block moves the pair's log ratio."""
    steps = len(pair.baseline_ms)
    count = min(_BLOCKS, steps)
    blocks = list(pairwise(steps * number // count for number in range(count + 1)))
    before, after = ([sum(ms[start:end]) / sum(ms) for start, end in blocks] for ms in pair)
    return [a - b for a, b in zip(before, after, strict=True)]


def _variance_of_sum(values: Sequence[float]) -> float:
    return len(values) * statistics.variance(values) if len(values) > 1 else 0.0
