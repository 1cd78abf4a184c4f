"""Is it still the same training? Asks for the same structure, the same maths and sound rounding."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from profine_ls.comparison import deviations, evidence, losses, maths, rounding
from profine_ls.comparison.coverage import Change, untested
from profine_ls.comparison.runs import CannotRun, Result, Runs, evidence_in, unrepeatable
from profine_ls.comparison.tolerances import (
    BFLOAT16,
    CLOSE,
    FLOAT32,
    LOSS_ATOL,
    LOSS_RTOL,
    Precision,
)
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.base import EditClass
from profine_ls.records.changes import Equivalence

# Without float64, rounding that moves the first gradients further than this could hide a mistake.
_MAX_TELLING_ERROR = 0.01

_ONLY_LOSSES = "the edit changes the training, so only its losses are compared"
_SAME_BATCHES = (
    "loader workers draw other random numbers, so both sides were given the same batches"
)
_APPROXIMATES = (
    "one side uses GELU's tanh approximation, which was undone for the maths and counts as "
    "reduced precision"
)


@dataclass(frozen=True)
class Claim:
    """What is known about the edit under test."""

    edit_class: EditClass
    changed_files: Collection[str] = ()  # Python files that both versions have and should import
    changes: Sequence[Change] = ()
    rtol: float | None = None
    atol: float | None = None

    def class_in(self, precision: Precision) -> EditClass:
        """Reordering shows at the precision in use."""
        is_reduced = self.edit_class is EditClass.REORDERED and precision is not FLOAT32
        return EditClass.REDUCED_PRECISION if is_reduced else self.edit_class

    def loss_tolerance(self, edit_class: EditClass) -> losses.LossTolerance:
        return losses.LossTolerance(
            LOSS_RTOL[edit_class] if self.rtol is None else self.rtol,
            LOSS_ATOL if self.atol is None else self.atol,
            is_fixed=self.rtol is not None or self.atol is not None,
        )


def compare_first_steps(runs: Runs, claim: Claim) -> Equivalence:
    """`runs` are those of the scripts as written."""
    check = _Check(runs, claim)
    try:
        results = check.results()
    except CannotRun as error:
        results = [Result("unknown", f"a run that the check needs failed: {error}")]
    nothing_yet = Equivalence(
        status="same", reasons=[], tolerance_class=claim.class_in(check.precision)
    )
    return extended(nothing_yet, *results)


def extended(so_far: Equivalence, *results: Result) -> Equivalence:
    """Only a difference is reported if there is one, and else only a doubt."""
    for status in ("different", "unknown"):
        if reasons := [result.reason for result in results if result.status == status]:
            return so_far.model_copy(update={"status": status, "reasons": reasons[:1]})
    reasons = [*so_far.reasons, *(result.reason for result in results)]
    return so_far.model_copy(update={"reasons": reasons})


class _Check:
    def __init__(self, runs: Runs, claim: Claim) -> None:
        self._runs, self._claim = runs, claim
        # Float64 may reveal a coarser one, since it sees every cast.
        self.precision = rounding.precision_in_use([runs.baseline, runs.candidate])

    @property
    def _loss_tolerance(self) -> losses.LossTolerance:
        return self._claim.loss_tolerance(self._claim.class_in(self.precision))

    def results(self) -> list[Result]:
        runs = self._runs
        first, second = evidence_in(runs.baseline), evidence_in(runs.candidate)
        if problem := evidence.first_not_finite(first):
            return [Result("unknown", f"in the baseline, the {problem}")]
        if self._claim.edit_class is EditClass.CHANGES_TRAINING:
            problem = evidence.outward_difference(first, second)
            results = [self._broken(runs, problem) or Result("same", _ONLY_LOSSES)]
        elif evidence.workers_changed_the_batches(first, second):
            results = self._compared(runs.under(without_workers=True))
            results.append(self._broken(runs, None) or Result("same", _SAME_BATCHES))
        else:
            results = self._compared(runs)
        if doubt := _doubt(runs.baseline, runs.candidate, self._claim):
            results.append(Result("unknown", doubt))
        if first.evaluation_dropout is None:
            results.append(Result("same", "evaluation mode could not be checked"))
        return results

    def _compared(self, runs: Runs) -> list[Result]:
        first, second = evidence_in(runs.baseline), evidence_in(runs.candidate)
        problem = evidence.structural_difference(first, second)
        if broken := self._broken(runs, problem or evidence.dropout_difference(first, second)):
            return [broken]
        if deviations.first_excess(deviations.between(runs.baseline, runs.candidate, CLOSE)):
            results = self._maths(runs)
        else:
            steps = f"{len(first.steps)} steps without dropout"
            match = f"as written, {steps} give gradients within {CLOSE.first_gradients:.0e}"
            results = [Result("same", f"the maths is the same: {match}")]
        if any(result.status != "same" for result in results):
            return results
        # Compiled code runs only as written, and only from the second step on.
        compiles = runs.candidate.compiles
        status, errors = rounding.judge(runs, self.precision, self._loss_tolerance, compiles)
        lead = "the rounding is sound" if status == "same" else "as written, it strays too far"
        return [*results, Result(status, f"{lead}: {errors}")]

    def _broken(self, runs: Runs, problem: str | None) -> Result | None:
        """A plain difference, unless the baseline differs from itself in such a way too."""
        first = evidence_in(runs.baseline)
        if problem:
            again = evidence_in(runs.repeat)
            own = evidence.structural_difference(first, again)
            if own := own or evidence.dropout_difference(first, again):
                return unrepeatable(own)
        problem = problem or evidence.first_not_finite(evidence_in(runs.candidate))
        return Result("different", problem) if problem else None

    def _maths(self, runs: Runs) -> list[Result]:
        try:
            wide = maths.in_float64(runs)
            sides = [runs.baseline, runs.candidate, wide.baseline, wide.candidate]
            self.precision = rounding.precision_in_use(sides)
            result = maths.judge(wide)
            if result.status == "different" and (undone := maths.with_the_baselines_gelu(wide)):
                approximated = maths.judge(undone)
                if approximated.status == "same":
                    self.precision = BFLOAT16  # whose rounding is larger than that approximation
                    return [approximated, Result("same", _APPROXIMATES)]
            return [result]
        except CannotRun as error:
            return [self._maths_without_float64(runs, f"float64 could not be used ({error})")]

    def _maths_without_float64(self, runs: Runs, cause: str) -> Result:
        precision = self.precision
        if precision is not FLOAT32:
            with suppress(CannotRun):  # it may not fit either
                full = runs.under(arithmetic="float32")
                sides = evidence_in(full.baseline), evidence_in(full.candidate)
                if not evidence.structural_difference(*sides):
                    runs, precision = full, FLOAT32

        def first_step_error(other: ProbeResult) -> float:
            found = deviations.between(runs.baseline, other, precision.tolerance)
            return max(deviations.largest(found, kind, 1) for kind in ("initial", "gradient"))

        status, errors = rounding.judge(
            runs, precision, self._loss_tolerance, every_step_counts=True
        )
        error = first_step_error(runs.candidate)
        if status == "same" and error <= _MAX_TELLING_ERROR:
            weaker = f"the maths was compared in {precision.name}, which is a weaker test"
            return Result("same", f"{cause}, so {weaker}: {errors}")
        if (own := first_step_error(runs.repeat)) > _MAX_TELLING_ERROR:
            return unrepeatable(f"its first step is {deviations.percentage(own)} off")
        if status == "same":
            hidden = f"rounding in {precision.name} is large enough to hide a mistake"
            return Result("unknown", f"{cause}, and {hidden}: {errors}")
        return Result("different", f"the maths differs: {errors}; {cause}")


def _doubt(baseline: ProbeResult, candidate: ProbeResult, claim: Claim) -> str | None:
    first, second = evidence_in(baseline), evidence_in(candidate)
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
