"""Holds what a search has found out so far."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from profine_ls.edits.stack import Stack
from profine_ls.records.changes import BenchmarkRecord, RejectedEdit
from profine_ls.records.reasons import Reason, because
from profine_ls.records.search import Trial
from profine_ls.report.reasons import skipped_edit
from profine_ls.search.screening import MIN_GAIN


@dataclass
class SearchState:
    """At any moment, `best` and `proof` are the best result that has been confirmed."""

    best: Stack
    proof: BenchmarkRecord | None = None
    best_gain: float = 1.0
    undecided: BenchmarkRecord | None = None  # This benchmark is of a stack that may be better.
    gains: dict[str, Trial] = field(default_factory=dict)
    rejected: dict[str, RejectedEdit] = field(default_factory=dict)
    passed_over: dict[str, Reason] = field(default_factory=dict)
    absent: dict[str, Reason] = field(default_factory=dict)  # These switches found nothing.
    pending: list[str] = field(default_factory=list)  # These rules are chosen but not yet judged.
    live: list[str] = field(default_factory=list)  # These rules have passed all trials so far.
    started: float = field(default_factory=time.monotonic)
    first_proven_s: float | None = None
    on_proven: Callable[[], None] = lambda: None

    @property
    def step_gain(self) -> float:
        return self.proof.speedup.estimate if self.proof and self.proof.speedup else 1.0

    def judged(self, stack: Stack, confirmation: Trial) -> Trial:
        """Return the confirmation if the stack beats the best so far, and else a failure.

        Screening compares two stacks directly, which says more than their two confirmations.
        """
        to_beat = self.best_gain
        whole_run = confirmation.benchmark and confirmation.benchmark.whole_run
        if whole_run and not (self.proof and self.proof.whole_run):
            to_beat = whole_run.of_step_gain(to_beat)
        if confirmation.failure or (confirmation.gain or 0.0) > to_beat:
            return confirmation
        added = [self.gains.get(rule) for rule in stack.rules if rule not in self.best.rules]
        # A stack that adds no edit has only shed those that gained nothing.
        has_won = not added or any(trial and (trial.gain or 0.0) >= MIN_GAIN for trial in added)
        if has_won and confirmation.speedup and confirmation.speedup.high > to_beat:
            return confirmation
        return Trial(failure=because("no_gain_over_others"), verdict="no_change")

    def reject(self, rule: str, trial: Trial) -> None:
        assert trial.failure is not None
        self.rejected[rule] = RejectedEdit(
            **dict(skipped_edit(rule, trial.failure)),
            verdict=trial.verdict,
            speedup=trial.speedup,
            unverified=trial.unverified,
            undecided=trial.undecided,
        )
        if trial.undecided and trial.benchmark:
            self.undecided = trial.benchmark

    def refine(self, confirmation: Trial | None) -> None:
        """Replace the proof with a longer benchmark of the same stack, which may also undo it."""
        if confirmation is None:
            return
        if confirmation.failure is None:
            self.keep(self.best, confirmation)
            return
        for rule in self.best.rules:
            self.reject(rule, confirmation)
        self.best, self.proof, self.live = Stack(self.best.original), None, []

    def keep(self, stack: Stack, confirmation: Trial) -> None:
        self.best, self.proof = stack, confirmation.benchmark
        self.best_gain = confirmation.gain or 0.0
        if len(stack.rules) == 1:
            self.gains[stack.rules[0]] = confirmation
        self.first_proven_s = self.first_proven_s or time.monotonic() - self.started
        self.on_proven()
