"""Tells the steady step from one that also evaluated, saved or was interrupted."""

import statistics
from collections.abc import Sequence

from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.profile import StepTime

_SPIKE_FACTOR = 2.0
_RARE_SHARE = 0.02


def clean_steps(result: ProbeResult) -> list[float]:
    return [ms for ms in result.step_ms[result.phase_ends["warmup"] :] if ms is not None]


def step_time(durations: Sequence[float]) -> StepTime:
    return StepTime(median=statistics.median(durations), mean=statistics.fmean(durations))


def usual_steps(durations: Sequence[float]) -> list[int]:
    limit = _SPIKE_FACTOR * statistics.median(durations)
    return [index for index, duration in enumerate(durations) if duration <= limit]


def usual_mean(durations: Sequence[float]) -> float:
    return statistics.fmean(durations[index] for index in usual_steps(durations))


def without_rare_spikes(durations: Sequence[float]) -> list[int]:
    """Return the indices of the steady steps.

    Slow steps that recur are part of what training costs, and stay. A lone one has no known
    period, so counting it would weigh it by the length of the measurement.
    """
    steady = usual_steps(durations)
    is_rare = len(durations) - len(steady) <= max(1, _RARE_SHARE * len(durations))
    return steady if is_rare else list(range(len(durations)))


def steady_mean(durations: Sequence[float]) -> float:
    return statistics.fmean(durations[index] for index in without_rare_spikes(durations))


def mean_of_whole_periods(durations: Sequence[float]) -> float:
    """Return the steady mean, without the part of a period that begins and ends the steps."""
    slow = sorted(set(without_rare_spikes(durations)) - set(usual_steps(durations)))
    if len(slow) < 2 or slow[-1] - slow[0] < len(durations) / 2:
        return steady_mean(durations)
    return statistics.fmean(durations[slow[0] : slow[-1]])
