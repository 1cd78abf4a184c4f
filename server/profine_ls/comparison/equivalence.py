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
from profine_ls.records.reasons import Reason, because

# Without float64, rounding that moves the first gradients further than this could hide a mistake.
_MAX_TELLING_ERROR = 0.01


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
        results = [Result("unknown", because("run_failed", problem=error.reason))]
    nothing_yet = Equivalence(
        status="same", reasons=[], tolerance_class=claim.class_in(check.precision)
    )
    return extended(nothing_yet, *results)


def extended(so_far: Equivalence, *results: Result) -> Equivalence:
    """Only a difference is reported if there is one, and else only a doubt."""
    for status in ("different", "unknown"):
        if causes := [result.reason for result in results if result.status == status]:
            return so_far.model_copy(update={"status": status, "causes": causes[:1]})
    causes = [*so_far.causes, *(result.reason for result in results)]
    return so_far.model_copy(update={"causes": causes})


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
            return [Result("unknown", because("in_baseline", problem=problem))]
        if self._claim.edit_class is EditClass.CHANGES_TRAINING:
            problem = evidence.outward_difference(first, second)
            results = [self._broken(runs, problem) or Result("same", because("only_losses"))]
        elif evidence.workers_changed_the_batches(first, second):
            results = self._compared(runs.under(without_workers=True))
            results.append(self._broken(runs, None) or Result("same", because("same_batches")))
        else:
            results = self._compared(runs)
        if doubt := _doubt(runs.baseline, runs.candidate, self._claim):
            results.append(Result("unknown", doubt))
        if first.evaluation_dropout is None:
            results.append(Result("same", because("no_evaluation")))
        return results

    def _compared(self, runs: Runs) -> list[Result]:
        first, second = evidence_in(runs.baseline), evidence_in(runs.candidate)
        problem = evidence.structural_difference(first, second)
        if broken := self._broken(runs, problem or evidence.dropout_difference(first, second)):
            return [broken]
        if deviations.first_excess(deviations.between(runs.baseline, runs.candidate, CLOSE)):
            results = self._maths(runs)
        else:
            reason = because("same_as_written", steps=len(first.steps), error=CLOSE.first_gradients)
            results = [Result("same", reason)]
        if any(result.status != "same" for result in results):
            return results
        # Compiled code runs only as written, and only from the second step on.
        compiles = runs.candidate.compiles
        status, errors = rounding.judge(runs, self.precision, self._loss_tolerance, compiles)
        code = "sound_rounding" if status == "same" else "unsound_rounding"
        return [*results, Result(status, because(code, errors=errors))]

    def _broken(self, runs: Runs, problem: Reason | None) -> Result | None:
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
                    return [approximated, Result("same", because("approximates"))]
            return [result]
        except CannotRun as error:
            return [self._maths_without_float64(runs, because("no_float64", problem=error.reason))]

    def _maths_without_float64(self, runs: Runs, cause: Reason) -> Result:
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
        data = {"cause": cause, "precision": precision.name, "errors": errors}
        if status == "same" and error <= _MAX_TELLING_ERROR:
            return Result("same", because("same_in_weaker_test", **data))
        if (own := first_step_error(runs.repeat)) > _MAX_TELLING_ERROR:
            return unrepeatable(because("first_step_off", error=own))
        if status == "same":
            return Result("unknown", because("rounding_could_hide", **data))
        return Result("different", because("differs_in_weaker_test", **data))


def _doubt(baseline: ProbeResult, candidate: ProbeResult, claim: Claim) -> Reason | None:
    first, second = evidence_in(baseline), evidence_in(candidate)
    unused = sorted(set(claim.changed_files) - {*baseline.imported, *candidate.imported})
    if unused:
        return because("not_imported", file=unused[0])
    for change in untested(claim.changes, baseline, candidate):
        return because("change_did_not_run", place=change.place, steps=len(first.steps))
    if not evidence.trains(first):
        return because("nothing_trained", steps=len(first.steps))
    if first.evaluation_dropout is not None and second.evaluation_dropout is None:
        return because("evaluation_failed")
    return None
