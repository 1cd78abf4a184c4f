"""Flattens nested intervals of time, so that any moment can be looked up quickly."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Generic, TypeVar

T = TypeVar("T")


class Timeline(Generic[T]):
    """Maps each moment to the value of the open interval that began last."""

    def __init__(self, intervals: Iterable[tuple[float, float, T]]) -> None:
        self.starts: list[float] = []
        self.ends: list[float] = []
        self.values: list[T] = []
        still_open: list[tuple[float, T]] = []
        now = float("-inf")
        for start, end, value in sorted(intervals, key=lambda item: (item[0], -item[1])):
            self._advance(still_open, now, start)
            now = start
            still_open.append((end, value))
        self._advance(still_open, now, float("inf"))
        lengths = (end - start for start, end in zip(self.starts, self.ends, strict=True))
        self._covered_before = [0.0, *accumulate(lengths)]

    def at(self, moment: float) -> T | None:
        index = bisect_right(self.starts, moment) - 1
        return self.values[index] if index >= 0 and moment < self.ends[index] else None

    def covered(self, start: float, end: float) -> float:
        return self._covered_until(end) - self._covered_until(start)

    def _covered_until(self, moment: float) -> float:
        index = bisect_right(self.starts, moment) - 1
        if index < 0:
            return 0.0
        return self._covered_before[index] + min(moment, self.ends[index]) - self.starts[index]

    def _advance(self, still_open: list[tuple[float, T]], now: float, until: float) -> None:
        while still_open and now < until:
            end, value = still_open[-1]
            if end > now:
                self.starts.append(now)
                now = min(end, until)
                self.ends.append(now)
                self.values.append(value)
            if end <= until:
                still_open.pop()
