"""Decides when a measurement has repeated enough, and when a batch has grown enough."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from ..wire.jobs import StoppingRules


class Windows:
    """Collects latencies in windows of a fixed size. The last few windows are the result."""

    def __init__(self, rules: StoppingRules) -> None:
        self._rules = rules
        self._windows: list[Sequence[float]] = []

    def add(self, latencies: Sequence[float]) -> None:
        self._windows.append(latencies)

    @property
    def count(self) -> int:
        return len(self._windows)

    @property
    def latencies(self) -> list[float]:
        return [latency for window in self._last for latency in window]

    @property
    def is_stable(self) -> bool:
        if self.count < max(self._rules.stabilization_windows, self._rules.min_trials):
            return False
        means = [statistics.fmean(window) for window in self._last]
        middle = statistics.fmean(means)
        return all(abs(mean - middle) < middle * self._rules.stability / 100 for mean in means)

    @property
    def is_done(self) -> bool:
        return self.is_stable or self.count >= self._rules.max_trials

    @property
    def _last(self) -> list[Sequence[float]]:
        return self._windows[-self._rules.stabilization_windows :]


def is_saturated(throughputs: Sequence[float], rules: StoppingRules) -> bool:
    """Return whether the last `backoff_limit` sizes each gained less throughput than the cutoff."""
    highest, misses = 0.0, 0
    for throughput in throughputs:
        misses = misses + 1 if throughput < highest * (1 + rules.throughput_cutoff) else 0
        highest = max(highest, throughput)
    return misses >= max(1, rules.backoff_limit)


def would_not_fit(peaks: Sequence[int], available: int | None) -> bool:
    """Return whether a doubled batch would not fit, if it adds twice what the last doubling did."""
    return available is not None and len(peaks) >= 2 and 3 * (peaks[-1] - peaks[-2]) > available


def doubling(limit: int) -> Iterator[int]:
    size = 1
    while size < limit:
        yield size
        size *= 2
    yield limit
