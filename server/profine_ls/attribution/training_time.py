"""Divides the time of the whole training into start-up, steps and the work between epochs."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from profine_ls.probe.wire.training import EpochEnds, WorkKind
from profine_ls.records.profile import PeriodicWork, TrainingTime

AFFORDABLE_SHARE = 0.05

_LEAST_MS = 20.0  # Shorter work is seen by only a few samples.
_LEAST_SHARE = 0.005
# In a shorter epoch, the work between two is part of the usual step.
_LEAST_STEPS_PER_EPOCH = 3


def work_between_epochs(seen: EpochEnds | None, step_ms: float) -> list[PeriodicWork]:
    if seen is None or (seen.steps_per_epoch or math.inf) < _LEAST_STEPS_PER_EPOCH:
        return []
    times: dict[tuple[str, int, WorkKind], dict[int, float]] = defaultdict(dict)
    for number, end in enumerate(seen.ends):
        for work in end:
            # The rest of the last step's own iteration, and a usual batch, are in there too.
            own_ms = step_ms if work.kind in ("other", "loading") else 0.0
            if work.ms >= _LEAST_MS / 4 + own_ms:
                times[work.file, work.line, work.kind][number] = work.ms
    found = []
    for (file, line, kind), by_end in times.items():
        gaps = [later - earlier for earlier, later in pairwise(by_end)]
        epochs = statistics.median(gaps) if gaps else 1.0 if len(seen.ends) == 1 else None
        every = epochs * seen.steps_per_epoch if epochs and seen.steps_per_epoch else None
        ms = statistics.median(by_end.values())
        if ms >= _LEAST_MS or len(gaps) >= len(seen.ends) / 2:
            found.append(
                PeriodicWork(
                    file=file, line=line, ms=ms, every=every, kind=kind, every_epochs=epochs
                )
            )
    return found


def training_time(
    seen: EpochEnds | None,
    between: Sequence[PeriodicWork],
    step_ms: float,
    startup_ms: float,
    total_steps: int | None,
    epoch_factor: float = 1.0,
) -> TrainingTime | None:
    per_epoch = seen.steps_per_epoch if seen else None
    steps = total_steps or (per_epoch and math.ceil(per_epoch))
    if not steps:
        return None
    parts = defaultdict(float, {"start-up": startup_ms} if total_steps else {})
    parts["steps"] = steps * step_ms * epoch_factor
    for work in between:
        if work.every:
            # What the script did on its way out, it does once.
            times = 1.0 if seen and seen.is_last else steps / work.every
            parts[work.kind] += work.ms * times
    return TrainingTime(
        steps=int(steps),
        is_whole=bool(total_steps),
        steps_per_epoch=per_epoch,
        parts_ms=parts,
        epoch_factor=epoch_factor,
    )


def with_shares(
    in_steps: Sequence[PeriodicWork],
    between: Sequence[PeriodicWork],
    step_ms: float,
    training: TrainingTime | None,
) -> list[PeriodicWork]:
    """List the periodic work with its shares, costliest first.

    A line that was seen between epochs is not listed again from the steps.
    """
    met = {(work.file, work.line) for work in between}
    whole_ms = sum(training.parts_ms.values()) / training.steps if training else step_ms
    listed = []
    for work in (*between, *(w for w in in_steps if (w.file, w.line) not in met)):
        if not work.every:
            listed.append(work)
        elif (share := min(1.0, work.ms / work.every / whole_ms)) >= _LEAST_SHARE or not met:
            affordable = None
            if AFFORDABLE_SHARE < share < 1 and work.kind in ("evaluation", "saving"):
                others_ms = whole_ms * (1 - share)
                affordable = math.ceil(work.ms * (1 / AFFORDABLE_SHARE - 1) / others_ms)
            listed.append(work.model_copy(update={"share": share, "affordable_every": affordable}))
    return sorted(listed, key=lambda work: (-(work.share or 0.0), -work.ms))


def step_without_epoch_ends(clean_ms: Sequence[float], seen: EpochEnds | None) -> float | None:
    """Return the mean step without epoch ends, or None if the clean steps met no such end."""
    per_epoch = seen.steps_per_epoch if seen and seen.ends else None
    if per_epoch is None or not _LEAST_STEPS_PER_EPOCH <= per_epoch < len(clean_ms):
        return None
    return statistics.fmean(sorted(clean_ms)[: -math.ceil(len(clean_ms) / per_epoch)])
