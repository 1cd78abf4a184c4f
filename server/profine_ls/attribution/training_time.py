"""Divides the whole training's time among its parts and its lines, so that all shares add up."""

import math
from collections import defaultdict
from collections.abc import Sequence

from profine_ls.records.profile import PeriodicWork, RunLine, TrainingTime
from profine_ls.source.text import FileLine

AFFORDABLE_SHARE = 0.05

_LEAST_SHARE, _LEAST_LINE_SHARE = 0.005, 0.0005


class Ledger:
    """Each millisecond of the run is entered once, under one part and at most one line."""

    def __init__(self) -> None:
        self._parts: dict[str, float] = defaultdict(float)
        self._lines: dict[FileLine, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, part: str, ms: float, lines: Sequence[tuple[FileLine, float]] = ()) -> None:
        """Enter a part's time. The lines' times lie within it, and are scaled down if need be."""
        self._parts[part] += ms
        scale = min(1.0, ms / (sum(own for _, own in lines) or 1.0))
        for place, own_ms in lines:
            self._lines[place][part] += own_ms * scale

    def close(self, steps: int, is_whole: bool, steps_per_epoch: float | None) -> TrainingTime:
        total_ms = sum(self._parts.values()) or 1.0
        lines = [
            RunLine(file=file, line=line, share=share, parts_ms=parts)
            for (file, line), parts in self._lines.items()
            if file and (share := sum(parts.values()) / total_ms) >= _LEAST_LINE_SHARE
        ]
        return TrainingTime(
            steps=steps,
            is_whole=is_whole,
            steps_per_epoch=steps_per_epoch,
            parts_ms={name: ms for name, ms in self._parts.items() if ms > 0},
            lines=sorted(lines, key=lambda line: (-line.share, line.key)),
        )


def with_shares(
    works: Sequence[tuple[PeriodicWork, float | None]], whole_ms: float
) -> list[PeriodicWork]:
    """List periodic work with its shares, costliest first. Each comes with its time in all."""
    listed = []
    for work, total_ms in works:
        if total_ms is None or not work.every:
            listed.append(work)
        elif (share := min(1.0, total_ms / whole_ms)) >= _LEAST_SHARE:
            affordable = None
            if AFFORDABLE_SHARE < share < 1 and work.kind in ("evaluation", "saving"):
                odds = share / (1 - share) / (AFFORDABLE_SHARE / (1 - AFFORDABLE_SHARE))
                affordable = math.ceil(work.every * odds)
            listed.append(work.model_copy(update={"share": share, "affordable_every": affordable}))
    return sorted(listed, key=lambda work: (-(work.share or 0.0), -work.ms))
