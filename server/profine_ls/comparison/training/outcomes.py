"""Compares what the training keeps, evaluates, saves and reports, once the gradients agree."""

from collections.abc import Iterator
from typing import NamedTuple

from profine_ls.comparison import evidence, sketches
from profine_ls.comparison.runs import Result, Runs, evidence_in
from profine_ls.comparison.tolerances import MATHS
from profine_ls.comparison.training import amounts, evaluation, reports, state
from profine_ls.probe.wire.evidence import Evidence, Save
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.reasons import Reason, because

# A change smaller than this part of its tensor is mostly rounding.
_FLOAT64_FLOOR, _FLOAT32_FLOOR = 1e-9, 1e-5
# This moves the weights so far that any number which depends on them changes.
_LARGE_PERTURBATION = 0.5


class _Outcome(NamedTuple):
    subject: Reason
    error: float
    step: int | None = None  # In this step, the modules show the difference.


def seem_alike(runs: Runs, allowed: float) -> bool:
    """Return whether the outcomes agree, without starting any further run."""
    first, second = runs.evidence
    return not (
        any(outcome.error > allowed for outcome in _outcomes(runs, runs.candidate))
        or _reported_differences(first, second)
        or (evaluation.evaluates(first) and not evaluation.was_compared(first, second))
    )


def difference(runs: Runs, allowed: float) -> Result | None:
    """Return an outcome that differs. One that the baseline does not repeat does not count."""
    if found := [each for each in _outcomes(runs, runs.candidate) if each.error > allowed]:
        varying = [each.subject for each in _outcomes(runs, runs.repeat) if each.error > allowed]
        for subject, error, step in found:
            if subject not in varying:
                shown_by = runs.under(steps=step) if step else None
                return Result("different", because("off", subject=subject, error=error), shown_by)
    printed = _printed_difference(runs) if allowed <= MATHS.updates else None
    return Result("different", printed) if printed else None


def structural_difference(first: Evidence, second: Evidence) -> Reason | None:
    for before, after in paired_saves(first, second):
        kept = {key: after.formats[key] for key in before.formats.keys() & after.formats.keys()}
        if problem := next(evidence.changed("saved", before.formats, kept, file=before.name), None):
            return problem
    return evidence.plan_difference(first, second) or amounts.difference(first, second)


def paired_saves(first: Evidence, second: Evidence) -> Iterator[tuple[Save, Save]]:
    others: dict[tuple[int, str], list[Save]] = {}
    for save in second.saves:
        others.setdefault((save.step, save.name), []).append(save)
    for save in first.saves:
        if partners := others.get((save.step, save.name)):
            yield save, partners.pop(0)


def _outcomes(runs: Runs, other: ProbeResult) -> Iterator[_Outcome]:
    """Yield the errors with causes before effects: the state, then what is made of it."""
    floor = _FLOAT64_FLOOR if runs.plan.arithmetic == "float64" else _FLOAT32_FLOOR
    first, second = evidence_in(runs.baseline), evidence_in(other)
    for subject, error in state.errors(runs.baseline, other, floor):
        yield _Outcome(subject, error)
    for subject, step, error in evaluation.errors(first, second):
        yield _Outcome(subject, error, step + 1)
    for before, after in paired_saves(first, second):
        for key, error in sketches.errors(before.tensors, after.tensors, MATHS.floor).items():
            yield _Outcome(because("saved", name=key, file=before.name), error)


def _reported_differences(first: Evidence, second: Evidence) -> dict[evaluation.Column, Reason]:
    kinds = (evaluation.printed_differences, evaluation.no_longer_printed, reports.differences)
    return {column: reason for kind in kinds for column, reason in kind(first, second).items()}


def _printed_difference(runs: Runs) -> Reason | None:
    """Return a differing number that depends on the weights, and not on time or memory."""
    first = evidence_in(runs.baseline)
    if not (found := _reported_differences(*runs.evidence)):
        return None
    disturbed, perturbed = runs.under(is_disturbed=True), runs.control(_LARGE_PERTURBATION)
    results = found.keys() & _reported_differences(first, evidence_in(perturbed)).keys()
    results -= _reported_differences(first, evidence_in(disturbed.baseline)).keys()
    if results:  # On a busy machine, one delayed run can print the same rounded rate by chance.
        results -= _reported_differences(first, evidence_in(disturbed.repeat)).keys()
    return next((reason for column, reason in found.items() if column in results), None)
