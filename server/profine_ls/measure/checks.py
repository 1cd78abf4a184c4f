"""Checks the first steps of a candidate: on every rank, and with regard to its random numbers."""

from collections.abc import Sequence
from dataclasses import replace

from profine_ls.comparison import equivalence
from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.evidence import structural_difference
from profine_ls.comparison.runs import Result, Runs
from profine_ls.measure.check_runs import CheckRuns
from profine_ls.measure.launching.launcher import CANDIDATE
from profine_ls.measure.shadows import other_draws
from profine_ls.measure.shadows.shadowing import Shadowing, Shadows
from profine_ls.records.changes import Equivalence
from profine_ls.records.reasons import because
from profine_ls.runners.failures import NoSteps, ScriptFailed
from profine_ls.source.versions import Version


class Checks:
    def __init__(self, runs: CheckRuns, shadows: Shadows) -> None:
        self._runs, self._shadows = runs, shadows

    def first_steps(
        self, baseline: Version, candidate: Version, claim: Claim, locates: bool
    ) -> Equivalence:
        try:
            ranks = self._runs.of(baseline, candidate)
        except NoSteps as error:
            if error.run != CANDIDATE:
                raise
            return concluded(claim, Result("different", because("never_steps")))
        if claim.is_by_hand and equivalence.draws_have_parted(ranks[0]):
            found = self._with_other_draws(baseline, candidate, claim, ranks, locates)
        else:
            found = _of_ranks(ranks, claim, locates)
            # Workers' draws leave no trace in the states, nor do as many draws in another order.
            is_suspect = claim.is_by_hand and found.status == "different"
            if is_suspect and equivalence.differ_beyond_rounding(ranks[0]):
                shadowing = self._shadows.judge(baseline, candidate, is_final=True)
                found = self._by_distribution(baseline, shadowing, claim, ranks[0]) or found
        if found.status != "same" and self._runs.drop_if_stale(baseline):
            return self.first_steps(baseline, candidate, claim, locates)
        self._runs.keep_the_baselines()
        return found

    def _with_other_draws(
        self,
        baseline: Version,
        candidate: Version,
        claim: Claim,
        ranks: Sequence[Runs],
        locates: bool,
    ) -> Equivalence:
        shadowing = self._shadows.judge(baseline, candidate, is_final=True)
        wrong = shadowing.first_with("shadow_other_distribution")
        if wrong is None or structural_difference(*ranks[0].evidence):
            found = self._by_distribution(baseline, shadowing, claim, ranks[0])
            return found or _of_ranks(ranks, claim, locates)
        if not shadowing.stands_alone:
            found = _of_ranks(ranks, claim, locates=False)
            if found.status != "different":
                return found
        # All that follows this function differs too, so it is the one to name.
        found = concluded(claim, Result("different", shadowing.reason_of(wrong)))
        return found.model_copy(update={"location": shadowing.place_of(wrong)})

    def _by_distribution(
        self, baseline: Version, shadowing: Shadowing, claim: Claim, as_written: Runs
    ) -> Equivalence | None:
        """Judge a rewrite that draws other random numbers, or return None for any other edit."""
        if other_draws.changes_only_numbers(baseline, shadowing):
            return None
        if doubtful := shadowing.first_with("shadow_too_slow_to_draw", "shadow_other_range"):
            return concluded(claim, Result("unknown", shadowing.reason_of(doubtful)))
        if not other_draws.with_other_draws(shadowing):
            return None
        if broken := equivalence.broken_apart_from_draws(as_written):
            return concluded(claim, broken)
        return self._of_the_rest(baseline, shadowing, claim, as_written)

    def _of_the_rest(
        self, baseline: Version, shadowing: Shadowing, claim: Claim, as_written: Runs
    ) -> Equivalence:
        drawing, lines_run = other_draws.with_other_draws(shadowing), as_written.candidate.lines_run
        rest = other_draws.with_the_baselines_draws(baseline, shadowing)
        claim = other_draws.claim_for_the_rest(claim, shadowing.candidate, rest, lines_run)
        try:
            found = _of_ranks(self._runs.of(baseline, rest), claim, locates=False)
        except ScriptFailed as error:
            if error.timed_out:
                raise
            doubt = because("rest_not_compared", unit=shadowing.name_of(drawing[0]), error=error)
            return concluded(claim, Result("unknown", doubt))
        reordering = next((each for each in drawing if each.in_another_order), None)
        if found.status == "different" and reordering:
            facts = {"unit": shadowing.name_of(reordering), "problem": found.causes[0]}
            causes, place = [because("order_matters", **facts)], shadowing.place_of(reordering)
            return found.model_copy(update={"causes": causes, "location": place})
        if found.status != "same":
            return found
        causes = [*map(shadowing.reason_of, drawing), *found.causes]
        names = list(map(shadowing.name_of, drawing))
        return found.model_copy(update={"causes": causes, "other_draws": names})


def concluded(claim: Claim, result: Result) -> Equivalence:
    return Equivalence(
        status=result.status, reasons=[], tolerance_class=claim.edit_class, causes=[result.reason]
    )


def _of_ranks(ranks: Sequence[Runs], claim: Claim, locates: bool) -> Equivalence:
    """Check every rank. The first says what was reached, since the others often do less."""
    found = equivalence.compare_first_steps(ranks[0], claim, locates)
    for rank, runs in enumerate(ranks[1:] if found.status == "same" else (), 1):
        own = replace(claim, changed_files=(), changes=())
        if (other := equivalence.compare_first_steps(runs, own, locates)).status != "same":
            cause = because("on_rank", rank=rank, problem=other.causes[0])
            return other.model_copy(update={"causes": [cause]})
    return found
