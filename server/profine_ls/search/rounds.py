"""Each round tries what the profile suggests together, and keeps what earns its place.

Edits interact: one that loses alone can win in a stack. So an edit is judged by what the stack
loses without it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from profine_ls.edits.stack import Stack, reason_of
from profine_ls.errors import ProfineError
from profine_ls.records.analysis import Suggestion
from profine_ls.records.base import EditClass
from profine_ls.records.changes import BenchmarkRecord, RejectedEdit
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import Reason, because
from profine_ls.records.search import Trial
from profine_ls.report.reasons import skipped_edit
from profine_ls.search.candidates import choose
from profine_ls.search.options import SearchOptions
from profine_ls.search.trials import MIN_GAIN, OutOfBudget
from profine_ls.settings.tables import Optimization

# Builds the stack of some rules. It raises if one of them has no fix there.
Builder = Callable[[Iterable[str]], Stack]
Adviser = Callable[[ProfileRecord, Stack], Sequence[Suggestion]]


class TrialRunner(Protocol):
    @property
    def seconds_left(self) -> float: ...
    def baseline(self) -> Trial: ...
    def check(self, stack: Stack) -> Trial: ...
    def screen(self, without: Stack, stack: Stack) -> Trial: ...
    def screen_ahead(self, questions: Iterable[tuple[Stack, Stack]]) -> None: ...
    def profile(self, stack: Stack) -> Trial: ...
    def confirm(self, stack: Stack) -> Trial: ...


@dataclass
class SearchState:
    """At any moment, `best` and `proof` are the best result that has been confirmed."""

    best: Stack
    proof: BenchmarkRecord | None = None
    best_gain: float = 1.0
    gains: dict[str, Trial] = field(default_factory=dict)
    rejected: dict[str, RejectedEdit] = field(default_factory=dict)
    passed_over: dict[str, Reason] = field(default_factory=dict)
    absent: dict[str, Reason] = field(default_factory=dict)  # switches that found nothing
    pending: list[str] = field(default_factory=list)  # chosen, and not yet judged

    def judged(self, confirmation: Trial) -> Trial:
        if confirmation.failure is None and (confirmation.gain or 0.0) <= self.best_gain:
            return Trial(failure=because("no_gain_over_others"), verdict="no_change")
        return confirmation

    def reject(self, rule: str, trial: Trial) -> None:
        assert trial.failure is not None
        self.rejected[rule] = RejectedEdit(
            **dict(skipped_edit(rule, trial.failure)),
            verdict=trial.verdict,
            speedup=trial.speedup,
            unverified=trial.unverified,
        )

    def keep(self, stack: Stack, confirmation: Trial) -> None:
        self.best, self.proof = stack, confirmation.benchmark
        self.best_gain = confirmation.gain or 0.0
        self.gains |= {rule: confirmation for rule in stack.rules if len(stack.rules) == 1}


class Search(SearchState):
    def __init__(
        self,
        trials: TrialRunner,
        catalog: Mapping[str, Optimization],
        options: SearchOptions,
        build: Builder,
        advise: Adviser,
        best: Stack,
    ) -> None:
        super().__init__(best)
        self.trials, self.catalog, self.options = trials, catalog, options
        self.build, self.advise = build, advise

    def run(self, profile: ProfileRecord) -> None:
        suggestions = self.advise(profile, self.best)
        while self._choose(suggestions):
            before = self.best
            self._round()
            if self.best is not before and self.options.goal == "speed":
                suggestions = self._advice_for_what_is_left(suggestions)

    def _choose(self, suggestions: Sequence[Suggestion]) -> bool:
        left = self.trials.seconds_left
        choice = choose(
            suggestions, self.catalog, self.options, self.rejected, self.best.rules, left
        )
        self.pending, self.passed_over = choice.rules, choice.passed_over
        return bool(choice.rules)

    def _advice_for_what_is_left(self, earlier: Sequence[Suggestion]) -> Sequence[Suggestion]:
        """The bottleneck has moved, so what was too small may matter now."""
        judged = {*self.best.rules, *self.rejected}
        if all(
            s.rule in judged or s.no_effect or not s.fixable
            for s in earlier
            if "speed" in self.catalog[s.rule].goals
        ):
            return earlier
        self._choose(earlier)
        profile = self.trials.profile(self.best).profile
        return self.advise(profile, self.best) if profile else earlier

    def _round(self) -> None:
        new = self._testable(self.pending)
        base = [r for r in self.best.rules if not any(self._excludes(r, other) for other in new)]
        passed: list[str] = []
        try:
            self._add_those_that_pass(base, passed, new)
            self._prune(base, passed)
        except OutOfBudget:
            self._confirm(base, passed)
            raise
        self._confirm(base, passed)

    def _testable(self, rules: Sequence[str]) -> list[str]:
        baseline = self.trials.baseline()
        ran = set(baseline.lines_run)
        for rule in rules:
            try:
                places = self.build([rule]).edits[-1].found_at
            except ProfineError as error:
                self.reject(rule, Trial(failure=reason_of(error)))
                continue
            if baseline.failure:
                self.reject(rule, baseline)
            elif places and ran.isdisjoint((place.file, place.line) for place in places):
                failure = because("did_not_run", place=places[0])
                self.reject(rule, Trial(failure=failure, unverified=True))
        return [rule for rule in rules if rule not in self.rejected]

    def _add_those_that_pass(self, base: list[str], passed: list[str], group: list[str]) -> None:
        """Bisects a group that fails, so that a few checks find its culprits."""
        if not group:
            return
        try:
            trial = self.trials.check(self.build([*base, *passed, *group]))
        except ProfineError as error:
            trial = Trial(failure=reason_of(error))
        if trial.failure is None:
            passed += group
        elif len(group) == 1:
            self.reject(group[0], trial)
        else:
            self._add_those_that_pass(base, passed, group[: len(group) // 2])
            self._add_those_that_pass(base, passed, group[len(group) // 2 :])

    def _prune(self, base: list[str], passed: list[str]) -> None:
        """From the least promising. Losses count from the fastest stack, so they cannot add up."""
        lost, rules = 1.0, passed[::-1]
        for position, rule in enumerate(rules):
            upcoming = (self._without_and_with(base, passed, later) for later in rules[position:])
            self.trials.screen_ahead(filter(None, upcoming))
            if (sides := self._without_and_with(base, passed, rule)) is None:
                continue
            trial = self.gains[rule] = self.trials.screen(*sides)
            if trial.failure or (trial.gain or 0.0) * lost < MIN_GAIN:
                passed.remove(rule)
                lost = max(1.0, lost * (trial.gain or 1.0))
                failure = trial.failure or because("adds_nothing", gain=trial.gain)
                self.reject(rule, trial.model_copy(update={"failure": failure}))

    def _without_and_with(
        self, base: list[str], passed: list[str], rule: str
    ) -> tuple[Stack, Stack] | None:
        """None if another edit needs it, or if the confirmation is about to measure just that."""
        others = [other for other in passed if other != rule]
        try:
            without = self.build([*base, *others]) if others else self.best
        except ProfineError:
            return None
        is_whole = not without.rules and not self.catalog[rule].startup_s
        return (
            None if is_whole or rule in without.rules else (without, self.build([*base, *passed]))
        )

    def _confirm(self, base: list[str], passed: list[str]) -> None:
        while passed:
            stack = self.build([*base, *passed])
            trial = self.judged(self.trials.confirm(stack))
            if trial.failure is None:
                self.keep(stack, trial)
                for rule in self.gains.keys() - {*stack.rules, *self.rejected}:
                    self.reject(rule, Trial(failure=because("outdone", rule=passed[0])))
                return
            # Without a gain there is nothing to rescue; otherwise the loosest edit is the suspect.
            is_hopeless = trial.verdict in ("slower", "no_change") or (
                trial.verdict == "inconclusive" and not trial.unverified
            )
            looseness = list(EditClass)
            suspect = max(
                passed[::-1], key=lambda rule: looseness.index(self.catalog[rule].edit_class)
            )
            for rule in list(passed) if is_hopeless else [suspect]:
                passed.remove(rule)
                self.reject(rule, trial)
            if passed and self.trials.seconds_left < 0:
                raise OutOfBudget

    def _excludes(self, first: str, second: str) -> bool:
        return self.catalog[first].excludes(self.catalog[second])
