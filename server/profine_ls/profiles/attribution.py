"""Charges a trace's host and device time to source lines."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from profine_ls.profiles.chrome import HostThread, Kernel, Place, Trace
from profine_ls.profiles.spikes import without_rare_spikes
from profine_ls.profiles.timeline import Timeline

Window = tuple[float, float]


class Charge(NamedTuple):
    running: Place | None  # the line that the host was on
    owner: Place | None  # the line that pays: in backward, the forward line
    region: str | None  # backward, optimizer, data or workers


@dataclass
class Amounts:
    """Milliseconds per step."""

    host: float = 0.0
    wait: float = 0.0
    idle: float = 0.0
    device: float = 0.0
    kernels: float = 0.0


@dataclass
class Attribution:
    granularity: Literal["line", "function"]
    step_source: str
    step_ms: list[float]
    has_device: bool
    entry_file: str | None
    busy_ms: float = 0.0
    charges: dict[Charge, Amounts] = field(default_factory=lambda: defaultdict(Amounts))


def attribute(
    trace: Trace, own_file: Callable[[str], str | None] = lambda file: file
) -> Attribution:
    """`own_file` gives the project's path for a file in the trace, or None for a library."""
    main = max(trace.threads.values(), key=_main_thread_evidence)
    source, steps = _find_steps(main)
    attributor = _Attributor(trace, main, own_file)
    windows = attributor.with_device_tails(steps)
    kept = without_rare_spikes([end - start for start, end in windows])
    result = Attribution(
        granularity="line" if main.lines else "function",
        step_source=source,
        step_ms=[(windows[index][1] - windows[index][0]) / 1000 for index in kept],
        has_device=bool(trace.kernels),
        entry_file=attributor.entry_file,
    )
    scale = 1 / (1000 * len(kept))
    attributor.charge_idle_time([windows[index] for index in kept], result, scale)
    attributor.charge_work([steps[index] for index in kept], result, scale)
    return result


def _main_thread_evidence(thread: HostThread) -> tuple[int, ...]:
    marks: list[Sized] = [
        thread.step_marks,
        thread.lines,
        thread.profiler_steps,
        thread.optimizer_steps,
    ]
    return (*map(len, marks), len(thread.forward), thread.operators)


def _find_steps(main: HostThread) -> tuple[str, list[Window]]:
    if len(main.step_marks) >= 2:
        return "step marks", list(pairwise(sorted(main.step_marks)))
    if main.profiler_steps:
        # A profiler that stops between steps leaves an empty last one.
        longest = max(end - start for start, end in main.profiler_steps)
        steps = sorted(main.profiler_steps)
        is_empty = steps[-1][1] - steps[-1][0] < longest / 10
        return "profiler steps", steps[:-1] if is_empty else steps
    if len(main.optimizer_steps) >= 2:
        return "optimizer.step()", list(pairwise(sorted(main.optimizer_steps)))
    return "the whole trace", [(main.first, main.last)]


class _Attributor:
    def __init__(
        self, trace: Trace, main: HostThread, own_file: Callable[[str], str | None]
    ) -> None:
        self._trace = trace
        places = [
            (start, end, Place(file, place.line))
            for start, end, place in main.lines or main.functions
            if (file := own_file(place.file)) is not None
        ]
        self._places = Timeline(places)
        self.entry_file = min(places, key=lambda item: item[0])[2].file if places else None
        threads = trace.threads.values()
        self._regions = Timeline(main.regions)
        self._backward = Timeline(item for thread in threads for item in thread.backward)
        self._blocking = Timeline(item for thread in threads for item in thread.blocking)
        self._busy = Timeline((kernel.start, kernel.end, True) for kernel in trace.kernels)
        # Operators share a number until one adds to the graph, so the latest of them did.
        self._forward_lines = {
            number: self._places.at(start) for start, number in sorted(main.forward)
        }

    def with_device_tails(self, steps: list[Window]) -> list[Window]:
        """A step is over when the device has done what the step launched."""
        launched = sorted((self._launch_time(kernel), kernel.end) for kernel in self._trace.kernels)
        done_by, latest, index = {}, float("-inf"), 0
        for moment in sorted({moment for step in steps for moment in step}):
            while index < len(launched) and launched[index][0] < moment:
                latest, index = max(latest, launched[index][1]), index + 1
            done_by[moment] = max(moment, latest)
        return [(done_by[start], done_by[end]) for start, end in steps]

    def charge_idle_time(self, windows: list[Window], result: Attribution, scale: float) -> None:
        for start, end, charge in self._segments(windows):
            busy = self._busy.covered(start, end)
            result.busy_ms += busy * scale
            result.charges[charge].idle += (end - start - busy) * scale

    def charge_work(self, steps: list[Window], result: Attribution, scale: float) -> None:
        for start, end, charge in self._segments(steps):
            wait = self._busy.covered(start, end) if self._blocking.at((start + end) / 2) else 0.0
            result.charges[charge].wait += wait * scale
            result.charges[charge].host += (end - start - wait) * scale
        in_step = Timeline((start, end, True) for start, end in steps)
        for kernel in self._trace.kernels:
            if in_step.at(launched := self._launch_time(kernel)):
                known = kernel.correlation in self._trace.launches
                charge = self._charge_at(launched) if known else Charge(None, None, None)
                result.charges[charge].device += (kernel.end - kernel.start) * scale
                result.charges[charge].kernels += scale * 1000

    def _segments(self, windows: list[Window]) -> Iterator[tuple[float, float, Charge]]:
        inside = Timeline((start, end, True) for start, end in windows)
        moments: set[float] = set()
        for timeline in (inside, self._places, self._regions, self._backward, self._blocking):
            moments.update(timeline.starts, timeline.ends)
        for start, end in pairwise(sorted(moments)):
            if inside.at(start):
                yield start, end, self._charge_at(start)

    def _charge_at(self, moment: float) -> Charge:
        running = self._places.at(moment)
        number = self._backward.at(moment)
        if number is not None:
            return Charge(running, self._forward_lines.get(number) or running, "backward")
        return Charge(running, running, self._regions.at(moment))

    def _launch_time(self, kernel: Kernel) -> float:
        if kernel.correlation is None:
            return kernel.start
        return self._trace.launches.get(kernel.correlation, kernel.start)
