"""Charges tensor memory to the line that allocated it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from profine_ls.attribution.trace.chrome import Line
from profine_ls.attribution.trace.layout import Activity, Layout, Window

_MIN_STEPS_FOR_GROWTH = 3
# Less is a script's ordinary list of losses.
_MIN_GROWTH_BYTES = 4096
_NEVER = float("inf")


@dataclass
class LineMemory:
    """Holds each line's bytes per step."""

    allocated: dict[Line | None, int] = field(default_factory=dict)
    saved: dict[Line | None, int] = field(default_factory=dict)
    growth: dict[Line | None, int] = field(default_factory=dict)


def line_memory(layout: Layout, steady: list[Window]) -> LineMemory | None:
    """Return each line's memory, or None if the trace was recorded without memory."""
    if not layout.trace.allocations:
        return None
    allocated: Counter[Line | None] = Counter()
    saved: Counter[Line | None] = Counter()
    unfreed: list[Counter[Line | None]] = [Counter() for _ in layout.steps]
    starts = [start for start, _ in layout.steps]
    for born, died, size in _lifetimes(layout):
        step = bisect_right(starts, born) - 1
        if step < 0 or born >= layout.steps[step][1]:
            continue
        activity = layout.activity_at(born)
        if died == _NEVER:
            unfreed[step][activity.owner] += size
        if layout.steps[step] not in steady:
            continue
        allocated[activity.owner] += size
        following = bisect_right(layout.backward.starts, born)
        next_backward = layout.backward.starts[following : following + 1]
        if activity.region == "forward" and next_backward and died > next_backward[0]:
            saved[activity.owner] += size
    growth = {}
    if len(layout.steps) >= _MIN_STEPS_FOR_GROWTH:
        # What the last step made may simply be in use.
        growth = {place: min(step[place] for step in unfreed[:-1]) for place in unfreed[0]}
    if sum(growth.values()) < _MIN_GROWTH_BYTES:
        growth = {}
    return LineMemory(
        allocated={place: size // len(steady) for place, size in allocated.items()},
        saved={place: size // len(steady) for place, size in saved.items()},
        growth={place: size for place, size in growth.items() if size},
    )


def memory_events(layout: Layout) -> Iterator[tuple[float, int, int, Activity]]:
    """Yield each allocation and release as its time, size, running total and activity."""
    start, end, held = layout.steps[0][0], layout.steps[-1][1], 0
    for event in layout.trace.tensor_allocations():
        if start <= event.moment < end:
            held += event.size
            yield (event.moment - start) / 1000, event.size, held, layout.activity_at(event.moment)


def _lifetimes(layout: Layout) -> list[tuple[float, float, int]]:
    alive: dict[int, tuple[float, int]] = {}
    lifetimes = []
    for event in layout.trace.tensor_allocations():
        # An address that is handed out again was freed, even if the trace missed it.
        if event.address in alive:
            born, size = alive.pop(event.address)
            lifetimes.append((born, event.moment, size))
        if event.size > 0:
            alive[event.address] = (event.moment, event.size)
    return lifetimes + [(born, _NEVER, size) for born, size in alive.values()]
