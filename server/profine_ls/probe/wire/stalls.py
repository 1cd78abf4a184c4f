"""Decides from the positions of a run's processes whether it has stalled."""

from __future__ import annotations

from collections.abc import Iterable

from .events import Position

REPORT_EVERY_S = 1.0
IN_THE_LOADER = "the loader"
WORKER_LOOP = "_worker_loop"  # A loader's worker runs this function of torch.


def relevant(positions: Iterable[Position]) -> list[Position]:
    """Order the positions, and leave out those of launchers, which only wait for their ranks."""
    found = sorted(positions, key=lambda p: (p.rank or 0, p.worker is not None, p.worker or 0))
    has_ranks = any(each.rank is not None or each.steps for each in found)
    return [
        p for p in found if p.rank is not None or p.steps or p.worker is not None or not has_ranks
    ]


def is_stalled(positions: list[Position]) -> bool:
    trainers = [each for each in positions if each.worker is None]
    return any(each.steps for each in trainers) and all(each.is_stuck for each in trainers)


def is_deadlocked(positions: list[Position], ranks: int) -> bool:
    """Return whether every rank waits for the others, so that none of them can ever go on."""
    waiting = [
        each
        for each in positions
        if each.worker is None and each.is_stuck and each.is_idle
        if each.waits_in not in (None, IN_THE_LOADER)
    ]
    return len(waiting) >= ranks > 1
