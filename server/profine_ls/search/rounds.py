"""Each round tries what the profile suggests together, and keeps what earns its place.

Edits interact: one that loses alone can win in a stack. So an edit is judged by what the stack
loses without it.
"""

import contextlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from profine_ls.edits.stack import Stack, reason_of
from profine_ls.errors import OutOfBudget, ProfineError
from profine_ls.measure.claims import places_not_run
from profine_ls.measure.pace import Pace
from profine_ls.records.analysis import Suggestion
from profine_ls.records.base import EditClass
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import Reason, because
from profine_ls.records.search import Trial
from profine_ls.search.candidates import Outlook, choose
from profine_ls.search.options import SearchOptions
from profine_ls.search.screening import MIN_GAIN
from profine_ls.search.state import SearchState
from profine_ls.settings.tables import Optimization

# A builder makes the stack of some rules, and raises if one of them has no fix there.
Builder = Callable[[Iterable[str]], Stack]
Adviser = Callable[[ProfileRecord, Stack], Sequence[Suggestion]]

# A gain of this size is confirmed before the search goes on, so that the user can take it.
_WORTH_SHOWING = 1.1
_HARMFUL = 0.95
# Timing a stack without each of its edits takes this many jobs, and may take this much of the time.
_USUAL_JOBS, _SHARE_FOR_TAKING_APART = 2, 0.2


class TrialRunner(Protocol):
    pace: Pace

    @property
    def seconds_left(self) -> float: ...
    def baseline(self) -> Trial: ...
    def check(self, stack: Stack) -> Trial: ...
    def check_ahead(self, stacks: Sequence[Stack]) -> None: ...
    def screen(self, stack: Stack, others: Sequence[Stack]) -> list[Trial]: ...
    def profile(self, stack: Stack) -> Trial: ...
    def confirm(self, stack: Stack) -> Trial: ...


class Offer(Protocol):
    """This is a rewrite of hot code that shadow calls have not ruled out."""

    rule: str
    entry: Optimization

    def report(self, outcome: Trial) -> None: ...


class Rewriter(Protocol):
    @property
    def wants_profiles(self) -> bool: ...
    def see(self, profile: ProfileRecord, stack: Stack) -> None: ...
    def goes_before(self, rules: Sequence[Suggestion]) -> bool: ...
    def next_offer(self) -> Offer | None: ...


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
        self.trials, self.catalog, self.options = trials, dict(catalog), options
        self.rewriter: Rewriter | None = None
        self.build, self.advise = build, advise
        self._suggestions: Sequence[Suggestion] = []
        self._planned_steps: int | None = None
        self._untested_alone: list[str] = []  # These have earned their place only as a group.

    def first_quick_rules(self, profile: ProfileRecord) -> list[str]:
        """Return the rules that the first round will probably try, unless they compile."""
        self._suggestions = self._suggestions or self.advise(profile, self.best)
        return self.pending if self._choose() and not self._is_slow(self.pending) else []

    def run(self, profile: ProfileRecord) -> None:
        """Run rounds until no rule is left. After OutOfBudget, it can go on with more time."""
        self._suggestions = self._suggestions or self.advise(profile, self.best)
        try:
            if self.rewriter:
                self.rewriter.see(profile, self.best)
            while (is_rewriting := self._rewrites_next()) or self.pending:
                before = list(self.live)
                if not is_rewriting:
                    self._round()
                elif self.rewriter and (offer := self.rewriter.next_offer()):
                    offer.report(self._try_rewrite(offer))
                if self.proof is None and self._is_worth_showing():
                    self._confirm()
                if self.live != before and self.options.goal == "speed":
                    self._advise_again()
                if self._choose() and self._is_slow(self.pending) and self._is_worth_showing():
                    self._confirm()
            self._take_apart_if_time_is_left()
        except OutOfBudget:
            self._confirm()
            raise
        self._confirm()

    def _choose(self) -> bool:
        kept = self.build(self.live).rules
        outlook = Outlook(self.trials.seconds_left, self._planned_steps, self.trials.pace)
        choice = choose(self._suggestions, self.catalog, self.options, self.rejected, kept, outlook)
        self.pending, self.passed_over = choice.rules, choice.passed_over
        return bool(choice.rules)

    def _rewrites_next(self) -> bool:
        """Choose the next rules, and return whether a rewrite promises more than they do."""
        self._choose()
        chosen = [found for found in self._suggestions if found.rule in self.pending]
        return self.rewriter is not None and self.rewriter.goes_before(chosen)

    def _try_rewrite(self, offer: Offer) -> Trial:
        """Check, time and confirm a rewrite. It takes the place of edits to the same code."""
        rule, self.pending = offer.rule, [offer.rule]
        self.catalog[rule] = offer.entry
        self.rejected.pop(rule, None)
        rivals = [other for other in self.live if self._built([rule, other]) is None]
        rules = [*(other for other in self.live if other not in rivals), rule]
        if (trial := self._why_not_added(rule, rules)) is None:
            self.live = rules
            self._confirm()
            if rule in self.best.rules:
                for rival in rivals:
                    self.reject(rival, Trial(failure=because("outdone", rule=rule)))
                return Trial()
            rejected = self.rejected.get(rule)
            failure = rejected.cause if rejected else because("no_gain_over_others")
            return Trial(failure=failure, undecided=bool(rejected and rejected.undecided))
        self.reject(rule, trial.model_copy(update={"unverified": False}))
        return trial

    def _why_not_added(self, rule: str, rules: Sequence[str]) -> Trial | None:
        if (baseline := self.trials.baseline()).failure:
            return baseline
        try:
            alone, stack = self.build([rule]), self.build(rules)
        except ProfineError as error:
            return Trial(failure=reason_of(error))
        # The tolerance of looser edits could hide a mistake in this one.
        for checked in [stack] if stack.edit_class is alone.edit_class else [alone, stack]:
            if (trial := self.trials.check(checked)).failure:
                return trial
        if not self.live and not self._is_slow([rule]):
            return None
        trial = self.gains[rule] = self.trials.screen(stack, [self.build(self.live)])[0]
        if trial.failure or (not trial.undecided and (trial.gain or math.inf) < MIN_GAIN):
            return trial.model_copy(update={"failure": trial.failure or _no_gain(trial)})
        return None

    def _advise_again(self) -> None:
        """Profile the stack again, since what was too small may matter at the new bottleneck."""
        stack = self.build(self.live)
        judged = {*stack.rules, *self.rejected}
        if (self.rewriter and self.rewriter.wants_profiles) or any(
            s.can_be_tried and not (s.rule in judged or s.no_effect or s.against_prefs)
            for s in self._suggestions
            if "speed" in self.catalog[s.rule].goals
        ):
            self._choose()
            if profile := self.trials.profile(stack).profile:
                self._suggestions = self.advise(profile, stack)
                if self.rewriter:
                    self.rewriter.see(profile, stack)

    def _round(self) -> None:
        baseline = self.trials.baseline()
        self._planned_steps = baseline.planned_steps
        if not self._choose():
            return
        earlier, new = list(self.live), self._testable(self.pending, baseline)
        if self._is_slow(new):
            self._try_slow(new[0])
        else:
            self._add_those_that_pass(new)
            self._judge_new([rule for rule in new if rule in self.live])
        if any(self.catalog[rule].may_outdo_others for rule in new if rule in self.live):
            self._prune([rule for rule in earlier if rule in self.live])

    def _testable(self, rules: Sequence[str], baseline: Trial) -> list[str]:
        for rule in rules:
            try:
                stack = self.build([rule])
            except ProfineError as error:
                self.reject(rule, Trial(failure=reason_of(error)))
                continue
            if baseline.failure:
                self.reject(rule, baseline)
            elif idle := places_not_run(
                stack.edits[-1].found_at, stack.original, baseline.lines_run
            ):
                failure = because("did_not_run", place=idle[0])
                self.reject(rule, Trial(failure=failure, unverified=True))
        return [rule for rule in rules if rule not in self.rejected]

    def _add_those_that_pass(self, group: list[str]) -> None:
        """Add the rules that pass the check. A group that fails is bisected for its culprits."""
        if not group:
            return
        try:
            trial = self.trials.check(self.build([*self.live, *group]))
        except ProfineError as error:
            trial = Trial(failure=reason_of(error))
        if trial.failure is None:
            self.live += group
        elif len(group) == 1 or self.trials.baseline().failure:
            for rule in group:
                self.reject(rule, trial)
        else:
            half = len(group) // 2
            # Bisecting checks these next, whether the first half passes or not.
            ends = dict.fromkeys([half, half // 2, (half + len(group)) // 2])
            ahead = (self._built([*self.live, *group[:end]]) for end in ends if end)
            self.trials.check_ahead(list(filter(None, ahead)))
            self._add_those_that_pass(group[:half])
            self._add_those_that_pass(group[half:])

    def _try_slow(self, rule: str) -> None:
        """Try a rule that compiles. It is timed first, since its check would compile again."""
        rivals = [other for other in self.live if self.catalog[rule].excludes(self.catalog[other])]
        rules = [*(other for other in self.live if other not in rivals), rule]
        try:
            stack = self.build(rules)
        except ProfineError as error:
            return self.reject(rule, Trial(failure=reason_of(error)))
        (trial,) = self.trials.screen(stack, [self.build(self.live)])
        if trial.failure or trial.undecided or (trial.gain or math.inf) < MIN_GAIN:
            return self._drop(rule, trial)
        if (checked := self.trials.check(stack)).failure:
            return self.reject(rule, checked)
        self.live, self.gains[rule] = rules, trial
        for rival in rivals:
            self.reject(rival, Trial(failure=because("outdone", rule=rule)))
        return None

    def _judge_new(self, new: list[str]) -> None:
        """Time each new edit's part. If that is dear, a group that gains stays whole for now."""
        is_dear = self._taking_apart_s(new) > _SHARE_FOR_TAKING_APART * self.trials.seconds_left
        if len(new) > 1 and is_dear and self._gain_of_all(new) >= MIN_GAIN:
            self._untested_alone += new
        else:
            self._prune(new)

    def _take_apart_if_time_is_left(self) -> None:
        rules = [rule for rule in self._untested_alone if rule in self.live]
        if rules:
            self._confirm()
        if rules and self._taking_apart_s(rules) < self.trials.seconds_left / 2:
            self._untested_alone = []
            self._prune([rule for rule in rules if rule in self.live])

    def _taking_apart_s(self, rules: Sequence[str]) -> float:
        return _USUAL_JOBS * self.trials.pace.job_s(len(rules) + 1)

    def _prune(self, doubtful: list[str]) -> None:
        """Drop the edits that add too little.

        Lost speed counts from the fastest stack, so that small losses cannot add up.
        """
        lost = 1.0
        while trials := self._screen(doubtful):
            self.gains |= trials
            gains = {rule: trial.gain for rule, trial in trials.items() if trial.gain is not None}
            if crashed := [rule for rule, trial in trials.items() if trial.failure]:
                weak = [self._loosest(crashed)]
            else:
                weak = [r for r in gains if gains[r] * lost < MIN_GAIN and self._can_go(r)]
                weak.sort(key=gains.__getitem__)
            if not weak:
                return
            is_harmful = gains.get(weak[0], 0.0) < _HARMFUL
            if len(weak) > 1 and not is_harmful and self._gain_of_all(weak) * lost < MIN_GAIN:
                for rule in weak:
                    self._drop(rule, trials[rule])
                return
            self._drop(weak[0], trials[weak[0]])
            lost = max(1.0, lost * gains.get(weak[0], 1.0))
            doubtful = [rule for rule in (trials if is_harmful else weak) if rule != weak[0]]

    def _screen(self, rules: Sequence[str]) -> dict[str, Trial]:
        """Time the stack without each rule, except for the rules that others need."""
        stacks = {rule: without for rule in rules if (without := self._without([rule]))}
        trials = self.trials.screen(self.build(self.live), list(stacks.values())) if stacks else []
        return dict(zip(stacks, trials, strict=True))

    def _gain_of_all(self, rules: Sequence[str]) -> float:
        """Return the rules' joint gain, as two that remove the same cost each add nothing."""
        if (without := self._without(rules)) is None:
            return math.inf
        return self.trials.screen(self.build(self.live), [without])[0].gain or math.inf

    def _can_go(self, rule: str) -> bool:
        """Return whether a weak rule may go. If noise hides its gain, only a new switch may."""
        is_switch = any(found.whole_step for found in self._suggestions if found.rule == rule)
        return not self.gains[rule].undecided or (is_switch and rule not in self.best.rules)

    def _drop(self, rule: str, trial: Trial) -> None:
        self.live = [other for other in self.live if other != rule]
        failure = trial.failure or (because("undecided") if trial.undecided else _no_gain(trial))
        self.reject(rule, trial.model_copy(update={"failure": failure}))

    def _is_worth_showing(self) -> bool:
        trials = [self.gains.get(rule) for rule in self.live if rule not in self.best.rules]
        gains = (trial.gain if trial and trial.gain else math.inf for trial in trials)
        return math.prod(gains) >= _WORTH_SHOWING

    def _confirm(self) -> None:
        while self.live and set(self.live) != set(self.best.rules):
            stack = self.build(self.live)
            if stack.rules == self.best.rules:
                break
            new = [rule for rule in self.live if rule not in self.best.rules]
            trial = self.judged(stack, self.trials.confirm(stack))
            if trial.failure is None:
                return self.keep(stack, trial)
            if not new:
                break
            # Without a gain there is nothing to rescue; otherwise the loosest edit is the suspect.
            lacks_gain = trial.verdict not in (None, "incorrect") and not trial.unverified
            is_hopeless = lacks_gain or self.trials.baseline().failure is not None
            for rule in new if is_hopeless else [self._loosest(new)]:
                self.live.remove(rule)
                self.reject(rule, trial)
            if (trial.undecided or not lacks_gain) and self.trials.seconds_left < 0:
                raise OutOfBudget
        self.live = [*self.best.rules]
        return None

    def _without(self, rules: Collection[str]) -> Stack | None:
        stack = self._built(rule for rule in self.live if rule not in rules)
        return stack if stack and set(rules).isdisjoint(stack.rules) else None

    def _built(self, rules: Iterable[str]) -> Stack | None:
        with contextlib.suppress(ProfineError):
            return self.build(rules)
        return None

    def _loosest(self, rules: Sequence[str]) -> str:
        looseness = list(EditClass)
        return max(rules[::-1], key=lambda rule: looseness.index(self.catalog[rule].edit_class))

    def _is_slow(self, rules: Sequence[str]) -> bool:
        return any(self.catalog[rule].startup_s for rule in rules)


def _no_gain(trial: Trial) -> Reason:
    """Say what was measured. A rough timing can be far off, so it gives no figure for a loss."""
    if trial.speedup and trial.speedup.high < 1:
        return because("slows_down", gain=trial.speedup.estimate)
    if trial.gain and trial.gain >= _HARMFUL:
        return because("adds_nothing", gain=trial.gain)
    return because("no_gain_seen")
