"""Compares what outlives a step.

An edit may rename, wrap and reorder objects, so each of the baseline's states is compared with the
nearest of the candidate's that has its name and size.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from profine_ls.comparison import sketches
from profine_ls.comparison.runs import evidence_in
from profine_ls.probe.wire.evidence import State
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because

_STEPS_BEFORE_CAPTURE, _LATE_STEPS = 2, 3


def errors(first: ProbeResult, second: ProbeResult, floor: float) -> Iterator[tuple[Reason, float]]:
    before, after = evidence_in(first).state, evidence_in(second).state
    # A graph may hold what follows the update, which has then run by the end of the step.
    lags = (0, -1, 1) if first.replays_graphs != second.replays_graphs else (0,)
    if len(lags) > 1 and any(len(updates) > 1 for updates in evidence_in(first).steps):
        # With several optimizers, no two steps end at the same place once the graph replays.
        before = [_until(_STEPS_BEFORE_CAPTURE, state) for state in before if 1 in state.by_step]
    for state in before:
        partners = _like(state, after)
        is_constant = not any(map(_changes, [state, *partners]))
        if state.owner is None and is_constant:
            continue  # This is data, or a result that is left over.
        if not _changes(state) and len(partners) < len(_like(state, before)):
            continue  # An edit may remove an unused copy.
        found = [_error(state, other, lag, floor) for other in partners for lag in lags]
        if known := [error for error in found if error is not None]:
            yield _name_of(state), min(known)


def first_frozen(first: ProbeResult, second: ProbeResult) -> Reason | None:
    """Return a state that changes in each of the last steps, but only in the baseline."""
    before, after = evidence_in(first).state, evidence_in(second).state
    for state in before:
        if all(changes := _late_changes(state)) and len(changes) == _LATE_STEPS - 1:
            partners = [_late_changes(other) for other in _like(state, after)]
            moving = sum(any(_late_changes(other)) for other in _like(state, before))
            if sum(map(any, partners)) < moving <= len(partners):
                return because("state_frozen", subject=_name_of(state))
    return None


def _until(last: int, state: State) -> State:
    return replace(state, by_step={step: s for step, s in state.by_step.items() if step <= last})


def _like(state: State, others: list[State]) -> list[State]:
    return [other for other in others if (other.name, _size(other)) == (state.name, _size(state))]


def _size(state: State) -> int:
    return state.by_step[max(state.by_step)].size


def _changes(state: State) -> bool:
    return any(before != after for before, after in pairwise(state.by_step.values()))


def _late_changes(state: State) -> list[bool]:
    last = max(state.by_step)
    late = [sketch for step, sketch in state.by_step.items() if step > last - _LATE_STEPS]
    return [before != after for before, after in pairwise(late)]


def _error(state: State, other: State, lag: int, floor: float) -> float | None:
    steps = [
        step
        for step, sketch in state.by_step.items()
        if step in other.by_step and sketch.size == other.by_step[step].size == _size(state)
    ]
    if not steps or (lag and steps[-1] - 1 not in steps):
        return None
    before = state.by_step[steps[0]], state.by_step[steps[-1] + min(lag, 0)]
    after = other.by_step[steps[0]], other.by_step[steps[-1] - max(lag, 0)]
    return max(sketches.error(before[1], after[1]), sketches.change_error(before, after, floor))


def _name_of(state: State) -> Reason:
    if state.owner is None:
        return because("variable", name=state.name)
    return because("state", name=state.name, owner=state.owner)
