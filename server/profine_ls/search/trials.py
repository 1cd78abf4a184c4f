"""Answers the questions that a search asks, with runs that keep within the budget."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from profine_ls.comparison.equivalence import Claim
from profine_ls.comparison.runs import evidence_in
from profine_ls.comparison.speed.verdict import NOTICEABLE, is_decided
from profine_ls.context import Rewrite
from profine_ls.edits.stack import Stack
from profine_ls.errors import OutOfBudget
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer, is_worth_sharpening
from profine_ls.measure.launching.launcher import BASELINE, Launcher
from profine_ls.measure.pace import Pace, budget_needed
from profine_ls.measure.pairs import Comparison
from profine_ls.measure.profiles.profiling import rough_profile
from profine_ls.measure.reuse import KeptEvidence
from profine_ls.measure.shadows.shadowing import Shadowing
from profine_ls.probe.wire.shadows import Calls, Unit
from profine_ls.records.changes import BenchmarkRecord, Equivalence, Speedup
from profine_ls.records.profile import MIN_OUTSIDE_SHARE
from profine_ls.records.reasons import because
from profine_ls.records.search import Trial
from profine_ls.report.sentences import chosen_budget, too_small
from profine_ls.runners.failures import ScriptFailed
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.search.screening import Screening

# A run that takes this much longer than the baseline's would is taken to hang.
_HANG_FACTOR, _HANG_ALLOWANCE_S, _COMPILE_FACTOR = 10, 45.0, 10
_USUAL_STEPS = 8
_SMALL_GAIN = 1.1


class Trials:
    def __init__(
        self,
        launcher: Launcher,
        journal: Journal,
        original: Stack,
        options: SearchOptions,
        started: float,
        pace: Pace | None = None,
    ) -> None:
        """Prepare the trials. The budget counts from the time `started`."""
        self.launcher, self._journal = launcher, journal
        kept = KeptEvidence(launcher, original.version)
        self._comparer = Comparer(launcher, kept, resumes=options.goal == "speed")
        self._screening = Screening(launcher, self._comparer, options, lambda: self.seconds_left)
        self._original, self._options = original, options
        self.pace = pace or Pace()
        self._budget_s = (
            self._default_budget_s(started) if options.budget is None else options.budget
        )
        self._deadline = started + self._budget_s
        self._confirmed: dict[str, Comparison] = {}  # The key is the version's.
        self._is_confirmation_due = False
        self._has_compared_budget = False
        self.needed_budget_s: int | None = None
        self.under_trial: list[str] = []  # The running job is about these rules.
        self.outside_rules: set[str] = set()  # These are judged by the whole run, not by the step.
        self.between_trials: Callable[[], None] = lambda: None

    @property
    def spent_dollars(self) -> float | None:
        amounts = [launcher.spent_dollars for launcher in self._screening.launchers]
        return None if amounts[0] is None else sum(filter(None, amounts))

    @property
    def seeks_speed(self) -> bool:
        return self._options.goal == "speed"

    @property
    def seconds_in_all(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def seconds_left(self) -> float:
        """Return the time left for trials, less what a due confirmation will take."""
        timing_s = self.pace.timing_s(self.launcher.requested_steps())
        reserved_s = timing_s + self.pace.check_s / 2 if self._is_confirmation_due else 0.0
        return self.seconds_in_all - reserved_s

    def extend_deadline(self, seconds: float) -> None:
        """Give back the time spent waiting for the user, unless the machine is rented."""
        if self.spent_dollars is None:
            self._deadline += seconds

    def start_together(self, likely: Stack) -> None:
        """Start the original and the stack that will probably be tried first, side by side."""
        if "baseline" not in self._journal:
            self.under_trial = likely.rules
            # If time is up, `baseline` still has to say what budget would do.
            with suppress(OutOfBudget), self.launcher.until(self._deadline):
                self._comparer.start_together(self._original.version, likely.version)

    def baseline(self) -> Trial:
        """Return what the original's first steps show. A failure here is no edit's fault."""
        version = self._original.version

        def run() -> Trial:
            result = self._comparer.evidence_of(version).result
            steps = self.launcher.settings.total_steps or evidence_in(result).planned_steps
            return Trial(lines_run=result.lines_run, planned_steps=steps)

        self.under_trial = []
        with self.launcher.until(self._deadline):
            with suppress(OutOfBudget):  # The journal may have the answers.
                self.pace = Pace.of_run(self._comparer.evidence_of(version).result)
            self._compare_budget()
            return self._journal.answer("baseline", run)

    def check(self, stack: Stack) -> Trial:
        def run() -> Trial:
            versions = stack.original, stack.version
            return _judged(self._comparer.check_first_steps(*versions, self._claim(stack)))

        trial = self._ask(f"check {stack.version.key}", stack, run)
        self._is_confirmation_due |= trial.failure is None
        if trial.verdict and (own := self._check_the_original()).failure:
            self._blame_the_original(own)
            return own
        return trial

    def describe(self, units: Sequence[Unit]) -> dict[Unit, Calls]:
        self.under_trial = []
        with self.launcher.until(self._deadline):
            return self._comparer.shadows.describe(self._original.version, units)

    def shadow(self, rewrite: Rewrite) -> Shadowing:
        """Judge a rewrite of the original by shadow calls."""
        original, self.under_trial = self._original.version, [rewrite.rule]
        with self.launcher.until(self._deadline):
            edited = original.edited(rewrite.rule, rewrite.edited)
            return self._comparer.shadows.judge(original, edited)

    def check_ahead(self, stacks: Sequence[Stack]) -> None:
        """Start on checks that will probably be asked for, if the machine has room to spare."""

        def run() -> Trial:
            versions = [s.version for s in stacks if f"check {s.version.key}" not in self._journal]
            self._comparer.check_ahead(self._original.version, versions)
            return Trial()

        if stacks:
            self._guarded(max(stacks, key=self._compiling_s), run)

    def screen(self, stack: Stack, others: Sequence[Stack]) -> list[Trial]:
        """Estimate what the stack gains over each of the others."""
        questions = [f"screen {other.version.key} {stack.version.key}" for other in others]
        unanswered = {
            question: self._comparison(other, stack, question)
            for question, other in zip(questions, others, strict=True)
            if question not in self._journal
        }
        adds_compiling = any(self._compiling_rules(stack) - set(other.rules) for other in others)

        def run() -> Trial:
            trials = self._screening.run(list(unanswered.values()), adds_compiling)
            for question, trial in zip(unanswered, trials, strict=True):
                self._journal.note(question, trial)
            return Trial()

        if unanswered and (crash := self._guarded(stack, run)).failure:
            for question in unanswered:
                self._journal.note(question, crash)
        return [self._journal[question] for question in questions]

    def profile(self, stack: Stack) -> Trial:
        measured = self._original.measured
        lines = measured.profile.outside_lines if measured else []
        beyond_steps = sum(line.outside_share for line in lines) >= MIN_OUTSIDE_SHARE

        def run() -> Trial:
            self.under_trial = []
            found = rough_profile(self.launcher, stack.version, self.pace.step_s, beyond_steps)
            return Trial(profile=found)

        return self._ask(f"profile {stack.version.key}", stack, run)

    def confirm(self, stack: Stack) -> Trial:
        """Benchmark the stack against the original, in runs that took no part in choosing it."""
        question = f"confirm {stack.version.key}"

        def run() -> Trial:
            sides = self._original.version, stack.version
            checked = _judged(self._comparer.check_first_steps(*sides, self._claim(stack)))
            if checked.failure:
                return checked
            comparison = self._comparison(self._original, stack, question)
            self._confirmed[stack.version.key] = comparison
            return self._benchmark(stack, comparison, sharpens=False)

        self._is_confirmation_due = False
        return self._journal.answer(question, lambda: self._guarded(stack, run, math.inf))

    def sharpen(self, stack: Stack) -> Trial | None:
        """Narrow a confirmed stack's vague interval, or return None if that is not worth it."""
        comparison, pair_s = self._confirmed.get(stack.version.key), self.pace.job_s(2)
        if not (comparison and comparison.pairs and self.seeks_speed):
            return None
        if comparison.candidate_runs[0].compiles or not is_worth_sharpening(comparison, pair_s):
            return None
        return self._guarded(stack, partial(self._benchmark, stack, comparison, True), math.inf)

    def _comparison(self, baseline: Stack, candidate: Stack, question: str) -> Comparison:
        added = set(candidate.rules) - set(baseline.rules)
        return Comparison(
            baseline.version,
            candidate.version,
            self._journal.earlier_pairs(question),
            counts_whole_run=not self.outside_rules.isdisjoint(added),
        )

    def _benchmark(self, stack: Stack, comparison: Comparison, sharpens: bool) -> Trial:
        is_speed = self.seeks_speed
        is_enough = _needs_no_more_pairs if is_speed else bool
        record = self._comparer.compare(
            comparison, self._claim(stack), self._deadline, is_enough, sharpens=sharpens
        )
        trial = _in_time(record) if is_speed else _in_memory(record)
        facts = {
            "benchmark": record,
            "verdict": record.verdict,
            "speedup": record.judged_speedup,
            "of_whole_run": record.whole_run is not None,
        }
        pairs = list(comparison.pairs) if trial.undecided else []
        return trial.model_copy(update={**facts, "pairs": pairs})

    def _check_the_original(self) -> Trial:
        """Check the original against itself, which is needed only to explain a failed check."""
        original, claim = self._original, self._claim(self._original)

        def run() -> Trial:
            version = original.version
            return _judged(self._comparer.check_first_steps(version, version, claim))

        with suppress(OutOfBudget):
            return self._ask("check the original", original, run)
        return Trial()

    def _blame_the_original(self, trial: Trial) -> None:
        """Make `baseline` fail from now on, since every other edit would meet the same."""
        fault = {"failure": trial.failure, "verdict": trial.verdict, "unverified": True}
        known = self._journal["baseline"] if "baseline" in self._journal else Trial()
        self._journal.note("baseline", known.model_copy(update=fault))

    def _ask(self, question: str, stack: Stack, run: Callable[[], Trial]) -> Trial:
        return self._journal.answer(question, lambda: self._guarded(stack, run))

    def _guarded(
        self, stack: Stack, run: Callable[[], Trial], seconds: float | None = None
    ) -> Trial:
        """Run a trial. A crash or a hang is the stack's failure, but the budget's end is not."""
        if self.seconds_left > 0:
            self.between_trials()
        pace, steps = self.pace, _USUAL_STEPS + (self.launcher.settings.steps or 0)
        usual_s = pace.real_start_s + steps * pace.step_s
        limit = (
            _HANG_FACTOR * usual_s + _HANG_ALLOWANCE_S + _COMPILE_FACTOR * self._compiling_s(stack)
        )
        # Confirming a stack that compiles takes about one compilation longer.
        deadline = time.monotonic() + (seconds or self.seconds_left - self._compiling_s(stack))
        self.under_trial = stack.rules
        try:
            with self.launcher.until(deadline), self.launcher.limited_to(limit) as limit:
                return run()
        except ScriptFailed as error:
            if error.run == BASELINE and not error.timed_out:  # One that hangs stops both.
                trial = Trial(failure=because("crashed_without_it", error=error), unverified=True)
                self._blame_the_original(trial)
                return trial
            if error.timed_out:
                return Trial(failure=because("hung", seconds=limit))
            return Trial(failure=because("crashed", error=error, file=error.file, line=error.line))

    def _default_budget_s(self, started: float) -> float:
        pace = self.pace
        if self.launcher.spent_dollars is not None:  # Its price was agreed for this time.
            return self._options.priced_s
        message = chosen_budget(pace.default_budget_s, pace.real_start_s, pace.step_s)
        self.launcher.context.ui.notice(message)
        return time.monotonic() - started + pace.default_budget_s

    def _compare_budget(self) -> None:
        if self._has_compared_budget:
            return
        self._has_compared_budget, budget_s = True, self._budget_s
        self.needed_budget_s = budget_needed(self.launcher, self.pace, budget_s, self._deadline)
        if self.needed_budget_s:
            self.launcher.context.ui.notice(too_small(budget_s, self.needed_budget_s))

    def _compiling_rules(self, stack: Stack) -> set[str]:
        return {rule for rule in stack.rules if self._startup_s(rule)}

    def _compiling_s(self, stack: Stack) -> float:
        return max(map(self._startup_s, stack.rules), default=0)

    def _startup_s(self, rule: str) -> float:
        entry = self.launcher.context.catalog.get(rule.partition(":")[0])
        return entry.startup_s if entry else 0

    def _claim(self, stack: Stack) -> Claim:
        sides = stack.original, stack.version
        return claim_for(self.launcher.script, *sides, stack.edit_class, stack.edits)


def _judged(equivalence: Equivalence) -> Trial:
    if equivalence.status == "different":
        failure = because("trains_differently", difference=equivalence.causes[0])
        return Trial(failure=failure, verdict="incorrect")
    if equivalence.status == "unknown":
        failure = because("unverified", doubt=equivalence.causes[0])
        return Trial(failure=failure, verdict="inconclusive", unverified=True)
    return Trial()


def _in_time(record: BenchmarkRecord) -> Trial:
    trial, speedup = _judged(record.equivalence), record.judged_speedup
    if speedup is None:
        return trial
    if trial.failure or record.verdict == "faster":
        return trial.model_copy(update={"gain": speedup.estimate})
    if _is_hopeless_or_decided(speedup):
        return Trial(failure=because("not_faster", **dict(speedup)), gain=speedup.estimate)
    return Trial(failure=because("undecided"), gain=speedup.estimate, undecided=True)


def _in_memory(record: BenchmarkRecord) -> Trial:
    trial, ratio = _judged(record.equivalence), record.memory_ratio or 1.0
    if trial.failure is None and ratio > 1 - NOTICEABLE:
        trial = Trial(failure=because("not_smaller", ratio=ratio))
    return trial.model_copy(update={"gain": 1 / ratio})


def _is_hopeless_or_decided(speedup: Speedup) -> bool:
    return is_decided(speedup) or speedup.high < 1 + NOTICEABLE


def _needs_no_more_pairs(speedup: Speedup) -> bool:
    """Return whether timing may stop. A small, unseen gain is left to the next search."""
    is_unpromising = speedup.estimate < 1 + NOTICEABLE and speedup.high < _SMALL_GAIN
    return is_unpromising or _is_hopeless_or_decided(speedup)
