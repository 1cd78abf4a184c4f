"""Checks numerical equivalence: the same structure, the same maths and sound rounding."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from profine_ls.comparison import deviations, evidence, maths, rounding, widening
from profine_ls.comparison.coverage import Change, coverage_of, left_out_by_candidate, untested
from profine_ls.comparison.curves import losses
from profine_ls.comparison.location import origin_of_difference
from profine_ls.comparison.runs import CannotRun, Result, Runs, evidence_in, unrepeatable
from profine_ls.comparison.tolerances import (
    BFLOAT16,
    CLOSE,
    FLOAT32,
    LOSS_ATOL,
    LOSS_RTOL,
    Precision,
)
from profine_ls.comparison.training import amounts, data, later_steps, outcomes, state
from profine_ls.probe.wire.evidence import CLIPPING_LIMIT, Evidence
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.records.base import EditClass
from profine_ls.records.changes import Coverage, Equivalence
from profine_ls.records.reasons import Reason, because
from profine_ls.source.text import Lines

# Without float64, rounding that moves the first gradients further than this could hide a mistake.
_MAX_TELLING_ERROR = 0.01


@dataclass(frozen=True)
class Claim:
    """Holds what is known about the edit under test."""

    edit_class: EditClass
    # Both versions have these files, and should import or read them.
    changed_files: Collection[str] = ()
    changes: Sequence[Change] = ()
    edited: Sequence[Lines] = ()  # These are the candidate's lines at each place where it differs.
    is_by_hand: bool = False  # A person or an LLM wrote some of it, so it may act at any step.
    unused: Lines = frozenset()  # No code of the candidate seems to lead to these lines.
    rtol: float | None = None
    atol: float | None = None

    def class_in(self, precision: Precision) -> EditClass:
        """Return the edit's class. In reduced precision, reordering counts as such an edit."""
        is_reduced = self.edit_class is EditClass.REORDERED and precision is not FLOAT32
        return EditClass.REDUCED_PRECISION if is_reduced else self.edit_class

    def loss_tolerance(self, edit_class: EditClass) -> losses.LossTolerance:
        return losses.LossTolerance(
            LOSS_RTOL[edit_class] if self.rtol is None else self.rtol,
            LOSS_ATOL if self.atol is None else self.atol,
            is_fixed=self.rtol is not None or self.atol is not None,
        )


def compare_first_steps(runs: Runs, claim: Claim, locates: bool) -> Equivalence:
    """Check the first steps of the scripts as written for numerical equivalence.

    With `locates`, two more runs find where a difference begins.
    """
    check = _Check(runs, claim)
    try:
        results = check.results()
    except CannotRun as error:
        results = [Result("unknown", because("run_failed", problem=error.reason))]
    found = Equivalence(status="same", reasons=[], tolerance_class=claim.class_in(check.precision))
    if difference := next((result for result in results if result.status == "different"), None):
        queue = evidence_in(runs.baseline).shared_queue
        # One more run of the baseline proves nothing here: it may get the same order by chance.
        if queue and not _plain_difference(*runs.evidence):
            return extended(found, unrepeatable(because("shared_queue", place=str(queue))))
        origin = origin_of_difference(difference.shown_by if locates else None, claim.edited)
        return extended(found.model_copy(update=origin._asdict()), difference)
    return extended(found.model_copy(update={"coverage": check.coverage}), *results)


def draws_have_parted(runs: Runs) -> bool:
    """Return whether the sides have used up other random numbers, as far as their states show."""
    first, second = runs.evidence
    return (first.random_states, first.other_states) != (second.random_states, second.other_states)


def differ_beyond_rounding(runs: Runs) -> bool:
    """Return whether the sides are further apart than rounding takes them in the first steps."""
    if problem := evidence.structural_difference(*runs.evidence):
        return problem.code == "samples"  # They are counted at the model, whose calls may change.
    found = deviations.between(runs.baseline, runs.candidate, CLOSE)
    limit = rounding.precision_in_use([runs.baseline, runs.candidate]).tolerance.first_gradients
    return deviations.largest(found, "gradient", runs.plan.steps) > limit


def broken_apart_from_draws(runs: Runs) -> Result | None:
    """Return a fault of the candidate that other random numbers cannot explain."""
    first, second = runs.evidence
    problem = evidence.first_not_finite(second) or evidence.size_difference(first, second)
    return Result("different", problem) if problem else None


def extended(so_far: Equivalence, *results: Result) -> Equivalence:
    """Add the results. A difference replaces all other causes, and failing that a doubt does."""
    for status in ("different", "unknown"):
        if causes := [result.reason for result in results if result.status == status]:
            return so_far.model_copy(update={"status": status, "causes": causes[:1]})
    causes = [*so_far.causes, *(result.reason for result in results)]
    return so_far.model_copy(update={"causes": causes})


class _Check:
    def __init__(self, runs: Runs, claim: Claim) -> None:
        self._runs, self._claim = runs, claim
        # The float64 runs may reveal a coarser precision, since they see every cast.
        self.precision = rounding.precision_in_use([runs.baseline])
        self.coverage: Coverage | None = None
        self._wide: Runs | None = None  # These float64 runs compared the maths.

    @property
    def _loss_tolerance(self) -> losses.LossTolerance:
        return self._claim.loss_tolerance(self._claim.class_in(self.precision))

    def results(self) -> list[Result]:
        if problem := evidence.first_not_finite(evidence_in(self._runs.baseline)):
            return [Result("unknown", because("in_baseline", problem=problem))]
        as_written = runs = data.with_like_evaluation(data.with_like_epochs(self._runs))
        self.precision = rounding.precision_in_use([runs.baseline, runs.candidate])
        if self._claim.edit_class is EditClass.CHANGES_TRAINING:
            problem = evidence.outward_difference(*runs.evidence)
            results = [self._broken(runs, problem) or Result("same", because("only_losses"))]
            return results + self._doubts(runs, untested(self._claim.changes, [runs]))

        runs = data.with_like_batches(data.with_like_draws(as_written))
        if not data.were_cut_alike(runs):
            return [Result("unknown", because("fits_only_cut"))]
        results = self._compared(runs)
        notes = ["one_generator"] if runs.plan.has_one_generator else []
        if runs.plan.loading != "as_written":
            notes.append("same_batches")
        for code in notes:
            results.append(self._broken(as_written, None) or Result("same", because(code)))
        if any(result.status != "same" for result in results):
            return results
        if clipping := self._clipping(runs):
            return [clipping]
        if self._claim.is_by_hand and (stream := amounts.stream_result(runs)):
            return [stream]
        compared = list(filter(None, [as_written, self._wide]))
        if self._claim.is_by_hand or untested(self._claim.changes, compared):
            for longer, result in self._later_steps(runs):
                if result.status == "different":
                    return [result]
                compared.append(longer)
        self.coverage = coverage_of(compared, self._claim.changes)
        if doubt := left_out_by_candidate(compared, self.coverage):
            results.append(Result("unknown", doubt))
        return self._doubts(as_written, untested(self._claim.changes, compared)) + results

    def _compared(self, runs: Runs) -> list[Result]:
        first, second = runs.evidence
        if broken := self._broken(runs, _plain_difference(first, second)):
            return [broken]
        found = deviations.between(runs.baseline, runs.candidate, CLOSE)
        if deviations.first_excess(found) or not outcomes.seem_alike(runs, CLOSE.updates):
            results = self._maths(runs)
        else:
            reason = because("same_as_written", steps=len(first.steps), error=CLOSE.first_gradients)
            results = [Result("same", reason)]
        if any(result.status != "same" for result in results):
            return results
        if frozen := state.first_frozen(runs.baseline, runs.candidate):
            return [Result("different", frozen)]
        # Compiled code runs only as written, and only from the second step on.
        compiles = runs.candidate.compiles
        status, errors, _ = rounding.judge(runs, self.precision, self._loss_tolerance, compiles)
        code = "sound_rounding" if status == "same" else "unsound_rounding"
        return [*results, Result(status, because(code, errors=errors))]

    def _in_float64(self, runs: Runs) -> Runs:
        return self._wide or widening.in_float64_for_longer(runs)

    def _clipping(self, runs: Runs) -> Result | None:
        first, second = (CLIPPING_LIMIT in side.plans for side in runs.evidence)
        return None if first == second else maths.clipping_difference(self._in_float64(runs))

    def _later_steps(self, runs: Runs) -> Iterator[tuple[Runs, Result]]:
        with suppress(CannotRun):  # These runs add to a check that stands without them.
            if self._wide and not later_steps.begin_alike(self._wide):
                return
            for longer in later_steps.longer_runs(wide := self._in_float64(runs)):
                if result := later_steps.judge(longer):
                    # If float64 has not been needed so far, only a difference pays for that look.
                    if result.status == "different" and not later_steps.begin_alike(wide):
                        return
                    yield longer, result

    def _doubts(self, runs: Runs, not_run: Sequence[Change]) -> list[Result]:
        first, second = runs.evidence
        sides = (runs.baseline, runs.candidate)
        used = {path for side in sides for path in (*side.imported, *side.configuration)}
        steps = self.coverage.furthest_step if self.coverage else len(first.steps)
        doubts = [
            because("not_imported", file=f) for f in self._claim.changed_files if f not in used
        ]
        # Code that seems unused may be found by a name in a setting, which a run then shows.
        unused = self._claim.unused if self._claim.unused.isdisjoint(sides[1].lines_run) else set()
        places = (
            change.place
            for change in not_run
            if not (change.is_excused or (change.in_candidate and change.in_candidate <= unused))
        )
        doubts += [because("change_did_not_run", place=place, steps=steps) for place in places]
        if self._claim.is_by_hand and (doubt := amounts.doubt(first, second)):
            doubts.append(doubt)
        if not data.evaluate_alike(first, second):
            doubts.append(because("evaluation_too_long"))
        if not evidence.trains(first):
            doubts.append(because("nothing_trained", steps=len(first.steps)))
        if first.evaluation_dropout is not None and second.evaluation_dropout is None:
            doubts.append(because("evaluation_failed"))
        return [Result("unknown", doubt) for doubt in doubts]

    def _broken(self, runs: Runs, problem: Reason | None) -> Result | None:
        """Return a plain difference, or a doubt if the baseline also differs from itself."""
        first = evidence_in(runs.baseline)
        if problem and (own := _plain_difference(first, evidence_in(runs.repeat))):
            return unrepeatable(own)
        problem = problem or evidence.first_not_finite(evidence_in(runs.candidate))
        return Result("different", problem) if problem else None

    def _maths(self, runs: Runs) -> list[Result]:
        try:
            wide = widening.widened(runs)
            sides = [runs.baseline, runs.candidate, wide.baseline, wide.candidate]
            self.precision = rounding.precision_in_use(sides)
            result = maths.judge(wide)
            if result.status == "different" and (undone := maths.with_the_baselines_gelu(wide)):
                approximated = maths.judge(undone)
                if approximated.status == "same":
                    self.precision = BFLOAT16  # Its rounding exceeds that approximation.
                    self._wide = undone
                    return [approximated, Result("same", because("approximates"))]
            self._wide = wide
            return [result]
        except CannotRun as error:
            return [self._maths_without_float64(runs, because("no_float64", problem=error.reason))]

    def _maths_without_float64(self, runs: Runs, cause: Reason) -> Result:
        precision = self.precision
        if precision is not FLOAT32:
            with suppress(CannotRun):  # Float32 may not fit in memory either.
                full = widening.widened(runs, "float32")
                if not evidence.structural_difference(*full.evidence):
                    runs = full
                    precision = rounding.precision_in_use([full.baseline, full.candidate])

        def first_step_error(other: ProbeResult) -> float:
            found = deviations.between(runs.baseline, other, precision.tolerance)
            return max(deviations.largest(found, kind, 1) for kind in ("initial", "gradient"))

        status, errors, _ = rounding.judge(
            runs, precision, self._loss_tolerance, every_step_counts=True
        )
        error = first_step_error(runs.candidate)
        facts = {"cause": cause, "precision": precision.name, "errors": errors}
        if status == "same" and error <= _MAX_TELLING_ERROR:
            found = deviations.between(runs.baseline, runs.candidate, precision.tolerance)
            allowed = deviations.allowed_in_outcomes(found, precision.tolerance)
            is_same = Result("same", because("same_in_weaker_test", **facts))
            return outcomes.difference(runs, allowed) or is_same
        if (own := first_step_error(runs.repeat)) > _MAX_TELLING_ERROR:
            return unrepeatable(because("first_step_off", error=own))
        if status == "same":
            return Result("unknown", because("rounding_could_hide", **facts))
        return Result("different", because("differs_in_weaker_test", **facts))


def _plain_difference(first: Evidence, second: Evidence) -> Reason | None:
    return (
        evidence.structural_difference(first, second)
        or evidence.dropout_difference(first, second)
        or outcomes.structural_difference(first, second)
    )
