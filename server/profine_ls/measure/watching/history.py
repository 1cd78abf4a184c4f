"""Keeps a training's step time and memory over time, in a fixed number of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from profine_ls.probe.wire.watching import Window
from profine_ls.records.watch import Point

_MAX_POINTS = 240
_LEAST_GROWTH_BYTES, _LEAST_GROWTH_S = 100e6, 20.0


@dataclass
class _Span:
    last_step: int
    ended_s: float
    steps: int
    steps_s: float
    host_bytes: int | None
    device_bytes: int | None

    def followed_by(self, later: "_Span") -> "_Span":
        totals = {"steps": self.steps + later.steps, "steps_s": self.steps_s + later.steps_s}
        return _Span(**{**vars(later), **totals})


class History:
    def __init__(self) -> None:
        self._spans: list[_Span] = []
        self._least_s = 0.0  # A span takes in further windows until it is this long.

    def add(self, last_step: int, ended_s: float, window: Window, host_bytes: int | None) -> None:
        memory = host_bytes, window.device_bytes
        span = _Span(last_step, ended_s, window.steps, window.steps_s, *memory)
        if self._spans and self._spans[-1].steps_s < self._least_s:
            span = self._spans.pop().followed_by(span)
        self._spans.append(span)
        if len(self._spans) >= _MAX_POINTS:
            pairs = zip(self._spans[::2], self._spans[1::2], strict=True)
            self._spans = [first.followed_by(second) for first, second in pairs]
            self._least_s = sum(each.steps_s for each in self._spans) / len(self._spans)

    @property
    def points(self) -> list[Point]:
        return [
            Point(
                step=span.last_step,
                step_ms=1000 * span.steps_s / span.steps,
                host_bytes=span.host_bytes,
                device_bytes=span.device_bytes,
            )
            for span in self._spans
        ]

    @property
    def host_growth(self) -> float | None:
        """Return the bytes a second, if memory rose through each of the last three quarters."""
        known = [(span.ended_s, span.host_bytes) for span in self._spans if span.host_bytes]
        if len(known) < 8 or known[-1][0] - known[0][0] < _LEAST_GROWTH_S:
            return None
        lows = [min(quarter, key=lambda each: each[1]) for quarter in _quarters(known)]
        rises = [later[1] - earlier[1] for earlier, later in pairwise(lows)]
        if sum(rises) < _LEAST_GROWTH_BYTES or min(rises) < sum(rises) / 8:
            return None
        return sum(rises) / (lows[-1][0] - lows[0][0] or 1.0)


def _quarters(points: Sequence[tuple[float, int]]) -> list[Sequence[tuple[float, int]]]:
    return [points[len(points) * n // 4 : len(points) * (n + 1) // 4] for n in range(4)]
