"""Profile, then keep each suggested edit that proves faster and the same."""

import time
from dataclasses import dataclass

from profine_ls.comparison.verdict import NOTICEABLE
from profine_ls.errors import ProfineError
from profine_ls.records.analysis import Suggestion
from profine_ls.records.base import EditClass
from profine_ls.records.changes import (
    AcceptedEdit,
    BenchmarkRecord,
    OptimizeRecord,
    RejectedEdit,
    Speedup,
)
from profine_ls.records.profile import ProfileRecord
from profine_ls.runners.failures import ScriptFailed
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Files
from profine_ls.source.writing import apply_to_disk
from profine_ls.workflows import analysis
from profine_ls.workflows.bench import Bench, is_decided
from profine_ls.workflows.benchmark import claim_for, save_benchmark
from profine_ls.workflows.context import Context
from profine_ls.workflows.edit import Stack, save_edit
from profine_ls.workflows.launcher import Launcher, open_launcher
from profine_ls.workflows.measurements import Measurements
from profine_ls.workflows.pairs import CANDIDATE
from profine_ls.workflows.profile import profile_version
from profine_ls.workflows.versions import current_version

DEFAULT_BUDGET_S = 600.0


@dataclass(frozen=True)
class Optimized:
    record: OptimizeRecord
    profile: ProfileRecord
    originals: Files
    edited: Files  # the files that changed


def optimize(
    context: Context, script: str, overrides: RunSettings, budget_s: float = DEFAULT_BUDGET_S
) -> Optimized:
    deadline = time.monotonic() + budget_s
    version = current_version(context, script)
    with open_launcher(context, script, overrides) as launcher:
        profile, version = profile_version(launcher, version)
        analysis.interpret(context, profile)
        # The user may go on typing; the search stays with what was profiled.
        frozen = Context(context.project.overlaid(version.files), context.store)
        analysis.read(frozen, script)
        report = analysis.suggest(frozen, script, Measurements(profile, version.files))
        search = _Search(launcher, Stack(version), deadline)
        search.run(report.suggestions)
        if search.proof is not None:
            save_benchmark(launcher, search.proof, version)
    save_edit(context, script, search.stack, search.rejected)
    record = OptimizeRecord(
        script=script,
        project_root=context.root_from_output,
        accepted=search.accepted,
        rejected=search.rejected,
        benchmark=search.proof,
        diff=search.stack.version.diff_from(version),
    )
    edited = search.stack.version.changes_from(version)
    originals = {path: version.files[path] for path in edited}
    return Optimized(context.store.save(record), profile, originals, edited)


def apply(context: Context, result: Optimized) -> OptimizeRecord:
    apply_to_disk(context.project.root, result.originals, result.edited)
    return context.store.save(result.record.model_copy(update={"applied": bool(result.edited)}))


class _Search:
    def __init__(self, launcher: Launcher, stack: Stack, deadline: float) -> None:
        self._launcher, self._bench, self._deadline = launcher, Bench(launcher), deadline
        self.stack = stack
        self.accepted: list[AcceptedEdit] = []
        self.rejected: list[RejectedEdit] = []
        self.proof: BenchmarkRecord | None = None  # the stack against the original

    def run(self, suggestions: list[Suggestion]) -> None:
        for suggestion in suggestions:
            if reason := self._why_not_try(suggestion):
                self.rejected.append(RejectedEdit(rule=suggestion.rule, reason=reason))
            elif rejection := self._try(suggestion.rule):
                self.rejected.append(rejection)

    def _why_not_try(self, suggestion: Suggestion) -> str | None:
        if suggestion.no_effect:
            return suggestion.no_effect
        if suggestion.edit_class is EditClass.CHANGES_TRAINING:
            return "it changes the training"
        gain_so_far = self.proof.speedup.estimate if self.proof else 1.0
        if suggestion.share is not None and suggestion.share * gain_so_far < NOTICEABLE:
            return f"its lines take {suggestion.share:.1%} of the step, too little to matter"
        if time.monotonic() > self._deadline:
            return "the time budget ran out before it was tried"
        return None

    def _try(self, rule: str) -> RejectedEdit | None:
        try:
            extended = self.stack.extended(self._launcher.context, rule)
        except ProfineError as error:
            return RejectedEdit(rule=rule, reason=str(error))
        try:
            gain = self._prove(rule, self.stack, extended)
            # Gains do not simply multiply, so the whole stack gets fresh runs of its own.
            total = gain
            if self.stack.steps and isinstance(gain, BenchmarkRecord):
                total = self._prove(rule, Stack(self.stack.original), extended)
        except ScriptFailed as error:
            if error.run != CANDIDATE:
                raise
            return RejectedEdit(rule=rule, reason=f"the edited script failed: {error}")
        if isinstance(total, RejectedEdit):
            return total
        assert isinstance(gain, BenchmarkRecord)
        self.accepted.append(AcceptedEdit(**extended.edits[-1].model_dump(), speedup=gain.speedup))
        self.stack, self.proof = extended, total
        return None

    def _prove(self, rule: str, before: Stack, after: Stack) -> BenchmarkRecord | RejectedEdit:
        sides = before.version, after.version
        claim = claim_for(self._launcher.script, *sides, after.edit_class)
        sameness = self._bench.check_first_steps(*sides, claim)
        if sameness.status == "same":
            record = self._bench.compare(*sides, claim, self._deadline, _settles_the_search)
            if record.verdict == "faster":
                return record
            if (sameness := record.equivalence).status == "same":
                speedup = record.speedup
                reason = (
                    f"it is not shown to be faster: {speedup.estimate:.2f}× "
                    f"({speedup.low:.2f}–{speedup.high:.2f})"
                )
                return RejectedEdit(
                    rule=rule, reason=reason, verdict=record.verdict, speedup=speedup
                )
        if sameness.status == "different":
            reason = f"it trains differently: {sameness.reasons[0]}"
            return RejectedEdit(rule=rule, reason=reason, verdict="incorrect")
        reason = f"it could not be verified: {sameness.reasons[0]}"
        return RejectedEdit(rule=rule, reason=reason, verdict="inconclusive")


def _settles_the_search(speedup: Speedup) -> bool:
    """More runs are wasted on an edit that shows no sign of a gain."""
    return is_decided(speedup) or speedup.estimate < 1 or speedup.high < 1 + NOTICEABLE
