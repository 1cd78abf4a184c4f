"""Measures how far one run's numbers are from another's, and whether a control explains that."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from profine_ls.comparison import evidence, sketches
from profine_ls.comparison.runs import evidence_in
from profine_ls.comparison.sketches import Sketches
from profine_ls.comparison.tolerances import CONTROL_FACTOR, Tolerance
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because

Kind = Literal["initial", "gradient", "whole_update", "update"]

_INITIAL_TOLERANCE = 1e-6
# Vectors are mostly biases, some of which have no true gradient and are updated by noise alone.
_MATRIX_RANK = 2
_SINGLE_UPDATE_FACTOR = 4
_OUTCOME_FACTOR = 30


class Deviation(NamedTuple):
    """Holds the largest relative error among the tensors of one kind, at one update."""

    kind: Kind
    step: int
    name: str  # This names the parameter.
    error: float
    allowed: float

    @property
    def reason(self) -> Reason:
        return because(f"{self.kind}_off", name=self.name, step=self.step, error=self.error)


def between(first: ProbeResult, second: ProbeResult, tolerance: Tolerance) -> list[Deviation]:
    """Return the deviations between two runs, in the order in which training meets them."""

    def worst(
        kind: Kind, step: int, errors: Mapping[str, float], allowed: float
    ) -> Iterator[Deviation]:
        if errors:
            name = max(errors, key=errors.__getitem__)
            yield Deviation(kind, step, name, errors[name], allowed)

    one, other, floor = evidence_in(first), evidence_in(second), tolerance.floor
    errors = sketches.errors(one.initial, other.initial, floor)
    found = [*worst("initial", 0, errors, _INITIAL_TOLERANCE)]
    for step, before, after in evidence.paired_updates(one, other):
        errors = _gradient_errors(before.gradients, after.gradients, tolerance)
        allowed = tolerance.first_gradients if step == 1 else tolerance.later_gradients
        found += worst("gradient", step, errors, allowed)
        whole = sketches.whole_error(before.changes, after.changes)
        found.append(Deviation("whole_update", step, "", whole, tolerance.updates))
        errors = sketches.errors(_matrices(before.changes), after.changes, floor)
        allowed = tolerance.updates * _SINGLE_UPDATE_FACTOR
        found += worst("update", step, errors, allowed)
    return found


def first_excess(found: Sequence[Deviation], control: Sequence[Deviation] = ()) -> Deviation | None:
    """Return the first deviation that exceeds its tolerance and far exceeds the control's."""
    for deviation in found:
        explained = CONTROL_FACTOR * largest(control, deviation.kind, deviation.step)
        if deviation.error > max(deviation.allowed, explained):
            return deviation
    return None


def allowed_in_outcomes(found: Sequence[Deviation], tolerance: Tolerance) -> float:
    """Return the error allowed in what is made from the weights, which magnifies theirs."""
    return max([tolerance.updates, *(_OUTCOME_FACTOR * deviation.error for deviation in found)])


def largest(found: Sequence[Deviation], kind: Kind, last_step: int) -> float:
    return max((d.error for d in found if d.kind == kind and d.step <= last_step), default=0.0)


def _gradient_errors(before: Sketches, after: Sketches, tolerance: Tolerance) -> dict[str, float]:
    errors = sketches.errors(before, after, tolerance.floor)
    if tolerance.judges_vectors_alone or not errors:
        return errors
    of_matrices = {name: errors[name] for name in _matrices(before) if name in errors}
    return {**of_matrices, "all parameters": sketches.whole_error(before, after)}


def _matrices(tensors: Sketches) -> Sketches:
    return {name: sketch for name, sketch in tensors.items() if sketch.rank >= _MATRIX_RANK}
