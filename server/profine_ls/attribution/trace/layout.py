"""Tells what the training thread was doing at each moment of a trace."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sized
from itertools import pairwise
from typing import Any, NamedTuple

from profine_ls.attribution.trace.chrome import HostThread, Kernel, Line, Operator, Trace
from profine_ls.attribution.trace.timeline import Timeline

Window = tuple[float, float]


class Activity(NamedTuple):
    running: Line | None  # The host was on this line.
    owner: Line | None  # This line is charged. In the backward pass, it is the forward line.
    region: str | None  # This is forward, backward, recomputation, optimizer, data or workers.


class Layout:
    def __init__(self, trace: Trace, own_file: Callable[[str], str | None]) -> None:
        """Index the trace. `own_file` gives a file's project path, or None for a library."""
        self.trace = trace
        self.main = main = max(trace.threads.values(), key=_main_thread_evidence)
        self.step_source, self.steps = _find_steps(main)
        places = [
            (start, end, Line(file, place.line))
            for start, end, place in main.lines or main.functions
            if (file := own_file(place.file)) is not None
        ]
        self.entry_file = min(places, key=lambda item: item[0])[2].file if places else None
        self._places = Timeline(places)
        threads = trace.threads.values()
        self.backward = Timeline(item for thread in threads for item in thread.backward)
        # These are the lines of a custom backward pass, or of a hook.
        self._in_backward = Timeline(
            item for item in places if self.backward.at(item[0]) is not None
        )
        self._regions = Timeline([*main.regions, *self._forward_passes()])
        self.blocking = Timeline(item for thread in threads for item in thread.blocking)
        self.messages = Timeline(item for thread in threads for item in thread.messages)
        # On a GPU, backward has a thread of its own.
        self.workers = [thread for thread in threads if thread is main or thread.backward]
        self._compiled = Timeline(item for thread in threads for item in thread.compiled)
        self._recomputing = Timeline(item for thread in threads for item in thread.recomputations)
        self.outermost = [
            found
            for thread in self.workers
            for found in _outermost([o for o in thread.operators if not self._is_divided(o)])
        ]
        self.operators = Timeline((found.start, found.end, found) for found in self.outermost)
        # Operators share a number until one adds to the graph, so the latest of them did.
        self._forward_starts = {n: start for start, _, n in sorted(main.forward)}
        self._forward_lines = {n: self._places.at(at) for n, at in self._forward_starts.items()}
        self._modules = Timeline(main.modules)

    def activity_at(self, moment: float) -> Activity:
        running = self._places.at(moment)
        if switch := self._recomputing.at(moment):
            return Activity(running, switch, "recomputation")
        number = self.backward.at(moment)
        if number is not None:
            owner = self._in_backward.at(moment) or self._forward_lines.get(number) or running
            return Activity(running, owner, "backward")
        return Activity(running, running, self._regions.at(moment))

    def owners_at(self, moment: float, activity: Activity) -> dict[Line | None, float]:
        """Return the lines to charge, with the part of each. A fused kernel has several."""
        return self._compiled.at(moment) or {activity.owner: 1.0}

    def line_of_node(self, number: int) -> Line | None:
        """Return the line that made an autograd node."""
        return self._forward_lines.get(number)

    def _is_divided(self, operator: Operator) -> bool:
        is_graph = operator.name.startswith("CompiledFunction")
        return is_graph and self._compiled.covered(operator.start, operator.end) > 0

    def module_at(self, moment: float) -> str:
        number = self.backward.at(moment)
        began = moment if number is None else self._forward_starts.get(number, moment)
        return self._modules.at(began) or ""

    def segments(self, windows: list[Window]) -> Iterator[Window]:
        """Cut the windows wherever the activity may change."""
        inside = Timeline((start, end, True) for start, end in windows)
        moments: set[float] = set()
        timelines: list[Timeline[Any]] = [inside, self._places, self._regions, self.backward]
        timelines += [self._compiled, self._recomputing, self._modules]
        for timeline in (*timelines, self.blocking, self.messages, self.operators):
            moments.update(timeline.starts, timeline.ends)
        return (segment for segment in pairwise(sorted(moments)) if inside.at(segment[0]))

    def launch_time(self, kernel: Kernel) -> float | None:
        return None if kernel.correlation is None else self.trace.launches.get(kernel.correlation)

    def _forward_passes(self) -> list[tuple[float, float, str]]:
        """Return the spans from the first to the last operator that backward differentiates."""
        differentiated = set(self.backward.values)
        latest = {n: (start, end) for start, end, n in sorted(self.main.forward)}
        ends_of_passes = sorted([*self.backward.starts, *(item[0] for item in self.main.regions)])
        passes: dict[int, Window] = {}
        for start, end in sorted(latest[number] for number in latest.keys() & differentiated):
            index = bisect_left(ends_of_passes, start)
            passes[index] = (passes.get(index, (start, end))[0], end)
        return [(start, end, "forward") for start, end in passes.values()]


def _main_thread_evidence(thread: HostThread) -> tuple[int, ...]:
    marks: list[Sized] = [thread.step_marks, thread.lines, thread.profiler_steps]
    return tuple(map(len, [*marks, thread.optimizer_steps, thread.forward, thread.operators]))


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


def _outermost(operators: list[Operator]) -> Iterator[Operator]:
    busy_until = float("-inf")
    for operator in sorted(operators, key=lambda found: (found.start, -found.end)):
        if operator.start >= busy_until:
            busy_until = operator.end
            yield operator
