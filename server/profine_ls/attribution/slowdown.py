"""Finds the lines that take longer as training goes on."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

from profine_ls.attribution.host_time import Steps
from profine_ls.records.profile import Slowdown
from profine_ls.source.text import FileLine

_LEAST_FACTOR, _LEAST_PART_OF_A_STEP = 2.0, 0.1
_LEAST_STEPS = 4


def slowdowns(
    early: Steps, late: Steps, at_steps: tuple[int, int], clean_ms: Sequence[float]
) -> list[Slowdown]:
    """Return the lines that slowed more than the others, if the clean steps between agree.

    The quick ones of the later steps count, since a busy machine only ever adds time.
    """
    if min(len(early), len(late), len(clean_ms) // 3) < _LEAST_STEPS:
        return []
    before, after = _line_times(early, statistics.median), _line_times(late, _quick)
    shared = [place for place in before if place in after and place[0]]
    third, step_ms = len(clean_ms) // 3, _quick(clean_ms)
    clean_rise = (_quick(clean_ms[-third:]) - _quick(clean_ms[:third])) / (2 * third)
    found = []
    for place in shared:
        others = [other for other in shared if other != place]
        drift = sum(after[o] for o in others) / (sum(before[o] for o in others) or 1.0)
        rise = after[place] - before[place] * max(1.0, drift)
        is_large = after[place] > _LEAST_FACTOR * (after[place] - rise)
        is_steady = clean_rise > rise / (at_steps[1] - at_steps[0]) / 4
        if is_large and is_steady and rise > _LEAST_PART_OF_A_STEP * step_ms:
            found.append(
                Slowdown(
                    file=place[0],
                    line=place[1],
                    first_step=at_steps[0],
                    first_ms=before[place],
                    last_step=at_steps[1],
                    last_ms=after[place],
                )
            )
    return sorted(found, key=lambda line: line.first_ms - line.last_ms)


def _line_times(steps: Steps, typical: Callable[[Sequence[float]], float]) -> dict[FileLine, float]:
    """Return the typical time of each line that ran in most of the steps."""
    times = defaultdict(list)
    for sample in (sample for step in steps for sample in step):
        times[sample.file, sample.line].append(sample.ms)
    return {place: typical(ms) for place, ms in times.items() if len(ms) > len(steps) / 2}


def _quick(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=4, method="inclusive")[0]
