"""Is it still the same training?"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from profine_ls.comparison import evidence, losses
from profine_ls.comparison.coverage import Change, untested
from profine_ls.comparison.evidence import Deviation
from profine_ls.comparison.tolerances import LOSS_ATOL, TOLERANCES
from profine_ls.records.base import EditClass
from profine_ls.records.changes import Equivalence
from profine_ls.records.probe import Evidence, ProbeResult

# A candidate may stray this many times as far as the baseline does from itself,
_NOISE_FACTOR = 4
# as long as the baseline's own gradients repeat to within this.
_MAX_NOISE = 0.01

_ONLY_LOSSES = "the edit changes the training, so only its losses are compared"
_SAME_BATCHES = (
    "loader workers draw other random numbers, so both sides were given the same batches"
)


@dataclass(frozen=True)
class Claim:
    """What is known about the edit under test."""

    edit_class: EditClass
    changed_files: Collection[str] = ()  # Python files that both versions have and should import
    changes: Sequence[Change] = ()
    rtol: float | None = None
    atol: float | None = None

    def loss_tolerance(self, edit_class: EditClass) -> losses.LossTolerance:
        rtol = TOLERANCES[edit_class].loss_rtol if self.rtol is None else self.rtol
        return losses.LossTolerance(rtol, LOSS_ATOL if self.atol is None else self.atol)


def compare_first_steps(
    baseline: ProbeResult, repeat: ProbeResult, candidate: ProbeResult, claim: Claim
) -> Equivalence:
    first, again, second = map(_evidence_of, (baseline, repeat, candidate))
    edit_class = claim.edit_class
    if edit_class is EditClass.REORDERED and (first.low_precision or second.low_precision):
        edit_class = EditClass.REDUCED_PRECISION  # reordering shows at the precision in use
    tolerance = TOLERANCES[edit_class]

    def result(status: Literal["same", "different", "unknown"], *reasons: str) -> Equivalence:
        return Equivalence(status=status, reasons=list(reasons), tolerance_class=edit_class)

    if problem := evidence.first_not_finite(first):
        return result("unknown", f"in the baseline, the {problem}")
    if problem := evidence.structural_difference(first, again):
        return result("unknown", f"the baseline does not repeat itself when seeded: {problem}")
    if edit_class is EditClass.CHANGES_TRAINING:
        if problem := evidence.outward_difference(first, second) or evidence.first_not_finite(
            second
        ):
            return result("different", problem)
        doubt = _doubt(baseline, candidate, claim)
        return result("unknown", doubt) if doubt else result("same", _ONLY_LOSSES)
    if problem := evidence.structural_difference(first, second):
        return result("different", problem)
    noise = evidence.deviations(first, again, tolerance)
    if worst := _first_excess(noise, [[_MAX_NOISE] * len(group) for group in noise]):
        return result("unknown", f"the baseline does not repeat itself when seeded: {worst}")

    limits = [[_NOISE_FACTOR * own.error for own in group] for group in noise]
    problem = (
        evidence.first_not_finite(second)
        or _first_excess(evidence.deviations(first, second, tolerance), limits)
        or evidence.dropout_difference(first, second)
        or losses.stepwise_difference(
            baseline.losses, candidate.losses, claim.loss_tolerance(edit_class)
        )
    )
    if problem:
        return result("different", problem)
    if doubt := _doubt(baseline, candidate, claim):
        return result("unknown", doubt)
    matched = f"losses, gradients and updates match over {len(first.steps)} steps without dropout"
    if first.evaluation_dropout is None:
        return result("same", matched, "evaluation mode could not be checked")
    return result("same", matched)


def may_draw_other_data(baseline: ProbeResult, candidate: ProbeResult) -> bool:
    """Workers have generators of their own. Ones that repeat batches are a bug, though."""
    first, second = _evidence_of(baseline), _evidence_of(candidate)
    is_repeating = second.repeated_batches > first.repeated_batches
    return first.loader_workers != second.loader_workers and not is_repeating


def with_the_same_batches(as_written: Equivalence, without_workers: Equivalence) -> Equivalence:
    if without_workers.status == "unknown":
        return as_written
    reasons = [*without_workers.reasons, _SAME_BATCHES]
    return without_workers.model_copy(update={"reasons": reasons})


def compare_losses(
    so_far: Equivalence,
    baselines: Sequence[ProbeResult],
    candidates: Sequence[ProbeResult],
    claim: Claim,
) -> Equivalence:
    """Adds the evidence of the timed runs, which go further and keep dropout on."""
    if so_far.status != "same":
        return so_far
    baseline, candidate = baselines[0], candidates[0]
    tolerance = claim.loss_tolerance(so_far.tolerance_class)
    repeats = not any(
        losses.stepwise_difference(baseline.losses, other.losses, tolerance) for other in baselines
    )
    steps = min(losses.COMPARED_STEPS, len(baseline.losses))
    if len(baseline.step_ms) != len(candidate.step_ms):
        problem: str | None = (
            f"{len(baseline.step_ms)} training steps became {len(candidate.step_ms)}"
        )
        method = ""
    elif repeats and _draws_the_same(so_far, baseline, candidate):
        problem = losses.stepwise_difference(baseline.losses, candidate.losses, tolerance)
        method = f"losses match at each of {steps} steps as the script runs"
    else:
        problem = losses.mean_difference(baseline.losses, candidate.losses, tolerance)
        method = (
            f"the runs draw different random numbers; their mean loss over {steps} steps matches"
        )
    if problem:
        return so_far.model_copy(update={"status": "different", "reasons": [problem]})
    if all(loss is None for loss in baseline.losses):
        method = "no scalar loss was seen"
    return so_far.model_copy(update={"reasons": [*so_far.reasons, method]})


def _draws_the_same(so_far: Equivalence, baseline: ProbeResult, candidate: ProbeResult) -> bool:
    is_expected = {_SAME_BATCHES, _ONLY_LOSSES}.isdisjoint(so_far.reasons)
    return is_expected and baseline.random_state == candidate.random_state


def _first_excess(groups: list[list[Deviation]], limits: list[list[float]]) -> str | None:
    for group, group_limits in zip(groups, limits, strict=True):
        excessive = [
            deviation
            for deviation, limit in zip(group, group_limits, strict=True)
            if deviation.error > max(deviation.allowed, limit)
        ]
        if excessive:
            return str(max(excessive, key=lambda deviation: deviation.error))
    return None


def _doubt(baseline: ProbeResult, candidate: ProbeResult, claim: Claim) -> str | None:
    first, second = _evidence_of(baseline), _evidence_of(candidate)
    unused = sorted(set(claim.changed_files) - {*baseline.imported, *candidate.imported})
    if unused:
        return f"the runs did not import {unused[0]} from the project, so its change is untested"
    for change in untested(claim.changes, baseline, candidate):
        return f"the change at {change.place} did not run in the first {len(first.steps)} steps"
    if not evidence.trains(first):
        return f"no parameter changed in the first {len(first.steps)} steps"
    if first.evaluation_dropout is not None and second.evaluation_dropout is None:
        return "the candidate's model failed in evaluation mode"
    return None


def _evidence_of(result: ProbeResult) -> Evidence:
    assert result.evidence is not None
    return result.evidence
