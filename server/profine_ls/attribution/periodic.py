"""Finds the work that only some steps do, such as evaluation, logging and checkpointing."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from profine_ls.attribution.spikes import without_rare_spikes
from profine_ls.probe.wire.results import LineSample
from profine_ls.probe.wire.training import WorkKind
from profine_ls.records.profile import PeriodicWork, SlowStep
from profine_ls.source.text import FileLine

_MIN_PART_OF_A_STEP = 0.1
# A busy machine takes the core away for this long.
_JITTER_MS = 50.0
_CALLS: dict[WorkKind, re.Pattern[str]] = {
    "saving": re.compile(r"(save|checkpoint|dump)\w*\("),
    "evaluation": re.compile(r"(eval|validat|estimate_loss|\btest)\w*\("),
}


def periodic_work(
    steps: Sequence[Sequence[LineSample]], text_of: Callable[[str, int], str]
) -> list[PeriodicWork]:
    """Return the lines that ran in at most half of the steps, with their callees' time."""
    seen: dict[FileLine, list[tuple[int, LineSample]]] = defaultdict(list)
    for number, step in enumerate(steps):
        for sample in step:
            seen[sample.file, sample.line].append((number, sample))
    rare = {place for place, times in seen.items() if place[0] and len(times) <= len(steps) / 2}
    step_ms = statistics.median(sum(sample.ms for sample in step) for step in steps)
    found = []
    for file, line in rare:
        times = seen[file, line]
        ms = statistics.fmean(sample.ms + sample.callee_ms for _, sample in times)
        gaps = [later - earlier for (earlier, _), (later, _) in pairwise(times)]
        if times[0][1].caller not in rare and ms >= _MIN_PART_OF_A_STEP * step_ms:
            every = statistics.median(gaps) if gaps else None
            text = text_of(file, line)
            kind = next((kind for kind, call in _CALLS.items() if call.search(text)), None)
            found.append(
                PeriodicWork(file=file, line=line, ms=ms, every=every, kind=kind or "other")
            )
    return sorted(found, key=lambda work: -work.ms)


def slow_steps(durations: Sequence[float], first_step: int) -> list[SlowStep]:
    steady, usual = set(without_rare_spikes(durations)), statistics.median(durations)
    return [
        SlowStep(step=first_step + index, extra_ms=ms - usual)
        for index, ms in enumerate(durations)
        if index not in steady and ms - usual > _JITTER_MS
    ]
