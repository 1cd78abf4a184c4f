"""Lays out one traced step in order of time, coarsely enough to draw."""

from collections.abc import Callable
from itertools import accumulate, groupby

from profine_ls.attribution.trace.chrome import Line
from profine_ls.attribution.trace.layout import Layout, Window
from profine_ls.attribution.trace.timeline import Timeline
from profine_ls.records.base import Location
from profine_ls.records.profile import Chronology, Stretch

_SLICES = 300

_Doing = tuple[str, Line | None] | None


def chronology(layout: Layout, step: Window) -> Chronology:
    during = (k for k in layout.trace.kernels if k.end > step[0] and k.start < step[1])
    kernels = Timeline((kernel.start, kernel.end, kernel) for kernel in during)

    def on_host(moment: float) -> _Doing:
        activity = layout.activity_at(moment)
        if layout.trace.kernels and layout.blocking.at(moment) and kernels.at(moment):
            return "waiting", activity.running
        phase = "data" if activity.region == "workers" else activity.region
        return phase or "other", activity.owner

    def on_device(moment: float) -> _Doing:
        if (kernel := kernels.at(moment)) is None:
            return None
        launched = layout.launch_time(kernel)
        activity = None if launched is None else layout.activity_at(launched)
        return (activity.region or "other", activity.owner) if activity else ("other", None)

    return Chronology(
        ms=(step[1] - step[0]) / 1000,
        host=_stretches(step, on_host),
        device=_stretches(step, on_device) if layout.trace.kernels else None,
        memory=_memory(layout, step),
    )


def _stretches(step: Window, doing_at: Callable[[float], _Doing]) -> list[Stretch]:
    start, width = step[0], (step[1] - step[0]) / _SLICES
    stretches = []
    for doing, group in groupby(range(_SLICES), lambda n: doing_at(start + (n + 0.5) * width)):
        slices = list(group)
        if doing is not None:
            phase, place = doing
            line = None if place is None else Location(file=place.file, line=place.line)
            begin, ms = (round(count * width / 1000, 4) for count in (slices[0], len(slices)))
            stretches.append(Stretch(start_ms=begin, ms=ms, phase=phase, line=line))
    return stretches


def _memory(layout: Layout, step: Window) -> list[tuple[float, int]]:
    """Return the peak memory of each slice of time, above the step's lowest level."""
    events = [e for e in layout.trace.tensor_allocations() if step[0] <= e.moment < step[1]]
    levels = list(accumulate(event.size for event in events))
    width, lowest = (step[1] - step[0]) / _SLICES, min([0, *levels])
    peaks: dict[int, int] = {}
    for event, level in zip(events, levels, strict=True):
        index = int((event.moment - step[0]) / width)
        peaks[index] = max(peaks.get(index, 0), level - lowest)
    return [(round(index * width / 1000, 4), level) for index, level in peaks.items()]
