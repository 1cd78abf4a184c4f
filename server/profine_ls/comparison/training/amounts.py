"""Checks that both sides plan as much training and evaluation, since doing less is quicker too."""

import math
from collections import Counter
from collections.abc import Iterator

from profine_ls.comparison.evidence import changed
from profine_ls.comparison.runs import Result, Runs
from profine_ls.probe.wire.evidence import Evidence, Planned
from profine_ls.records.base import Location
from profine_ls.records.reasons import Reason, because

# Workers each end with a batch of their own, which a loader may drop.
_LAST_BATCHES = 0.05


def difference(first: Evidence, second: Evidence) -> Reason | None:
    return next(_differences(first, second), None)


def doubt(first: Evidence, second: Evidence) -> Reason | None:
    return next(_doubts(first, second), None)


def stream_result(runs: Runs) -> Result | None:
    """Compare the samples in an epoch of a dataset without a length, by a whole pass."""
    if not all(side.trains_on_a_stream for side in runs.evidence):
        return None
    first, second = runs.under(
        counts_stream=True, loading="as_written", epoch_steps=None, steps=2
    ).evidence
    before, after = first.stream, second.stream
    if before is None or after is None:
        return None
    have_other_workers = max(first.loader_workers, 1) != max(second.loader_workers, 1)
    slack = _LAST_BATCHES * before.samples if have_other_workers else 0.0
    is_longer = before.is_whole and after.samples > before.samples + slack
    is_shorter = after.is_whole and after.samples < before.samples - slack
    if is_longer or is_shorter:
        reason = because("epoch_samples", before=before.samples, after=after.samples)
        return Result("different", reason)
    are_whole = before.is_whole and after.is_whole
    if have_other_workers and not are_whole and runs.plan.loading != "as_written":
        return Result("unknown", because("stream_not_counted"))
    return None


def _differences(first: Evidence, second: Evidence) -> Iterator[Reason]:
    before, after = first.planned, second.planned
    is_built_alike = before.open_loops == after.open_loops and _exits(before) == _exits(after)
    if is_built_alike and before.lengths and after.lengths and not _are_as_long(before, after):
        yield because("planned_loops", before=_described(before), after=_described(after))
    if before.settings.keys() == after.settings.keys():
        yield from changed("plan", before.settings, after.settings)
    old, new = _evaluated_samples(first), _evaluated_samples(second)
    for step in old.keys() & new.keys():
        if 0 < new[step] < old[step]:
            yield because("evaluated_samples", before=old[step], after=new[step])


def _doubts(first: Evidence, second: Evidence) -> Iterator[Reason]:
    before, after = first.planned, second.planned
    for own, other, code in ((after, before, "new_limit"), (before, after, "lost_limit")):
        # One side may end a loop with a condition, where the other has a range of that length.
        known = {limit.number for limit in other.limits} | {math.prod(other.lengths)}
        for limit in own.limits:
            has_acted = not limit.ends_a_loop and limit.number < len(first.steps)
            if not has_acted and limit.number not in known:
                place = Location(file=limit.file, line=limit.line)
                yield because(code, place=place, number=int(limit.number))
    is_explained = _exits(before) != _exits(after) or _differ_in_a_loader(first, second)
    if before.lengths and after.lengths and not (_are_as_long(before, after) or is_explained):
        yield because("loops_not_compared", before=_described(before), after=_described(after))
    yield from _fewer_evaluated_rows(first, second)


def _fewer_evaluated_rows(first: Evidence, second: Evidence) -> Iterator[Reason]:
    """Yield a doubt if fewer rows are evaluated and no reported result can excuse that."""
    is_cut = any(epoch.was_cut and not epoch.trains for epoch in first.epochs + second.epochs)
    if not is_cut and (first.printed or first.files or first.metrics):
        return
    before, after = _evaluated_rows(first), _evaluated_rows(second)
    samples = _evaluated_samples(first), _evaluated_samples(second)
    for step in before.keys() & after.keys():
        is_counted = all(side.get(step) for side in samples)
        if not is_counted and after[step] < (1 - _LAST_BATCHES) * before[step]:
            yield because("fewer_rows", before=before[step], after=after[step])


def _are_as_long(before: Planned, after: Planned) -> bool:
    """Return whether both sides loop as often, with or without gradient accumulation."""
    counts = [
        {math.prod(side.lengths), math.ceil(math.prod(side.lengths) / side.backward_passes)}
        for side in (before, after)
    ]
    return not counts[0].isdisjoint(counts[1])


def _differ_in_a_loader(first: Evidence, second: Evidence) -> bool:
    """Return whether one side has one more loop length, as when a wrapper hides a loader's."""
    shorter, longer = sorted((first.planned.lengths, second.planned.lengths), key=len)
    is_one_more = any(math.prod(shorter) * length == math.prod(longer) for length in longer)
    return is_one_more and bool(first.epoch_samples and second.epoch_samples)


def _exits(planned: Planned) -> set[float]:
    return {limit.number for limit in planned.limits if limit.ends_a_loop}


def _described(planned: Planned) -> str:
    return " × ".join([*(f"{length:,}" for length in planned.lengths), *"?" * planned.open_loops])


def _evaluated_samples(side: Evidence) -> dict[int, int]:
    """Return the samples evaluated after each step, or 0 where a loader has no length."""
    passes = [epoch for epoch in side.epochs if epoch.step and not epoch.trains]
    samples = Counter[int]()
    for epoch in passes:
        samples[epoch.step] += epoch.planned_samples or 0
    unknown = {epoch.step for epoch in passes if not epoch.planned_samples}
    return {step: 0 if step in unknown else count for step, count in samples.items()}


def _evaluated_rows(side: Evidence) -> dict[int, int]:
    """Return the output rows evaluated after each step, scaled up where a pass was cut."""
    rows: dict[int, int] = {}
    for calls in side.calls:
        if calls.step and calls.evaluated_rows:
            cut = [e for e in side.epochs if e.step == calls.step and not e.trains]
            planned = sum(epoch.planned_samples or epoch.samples for epoch in cut)
            scale = planned / sum(epoch.samples for epoch in cut) if planned else 1
            rows[calls.step] = max(rows.get(calls.step, 0), round(calls.evaluated_rows * scale))
    last = max((calls.step for calls in side.calls), default=0)
    return rows if len(rows) < last else {}  # What every step calls is a part of the step.
