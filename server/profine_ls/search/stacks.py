"""Builds the stacks that a search tries, each from the latest facts about the code beneath it."""

import contextlib
from collections.abc import Collection, Iterable
from dataclasses import replace

from profine_ls.context import Context, Rewrite
from profine_ls.edits.stack import Stack
from profine_ls.edits.suggestions import suggestions_for
from profine_ls.errors import ProfineError
from profine_ls.records.analysis import Suggestion
from profine_ls.records.profile import ProfileRecord
from profine_ls.search.trials import Trials
from profine_ls.store.measurements import Measurements


class Stacks:
    def __init__(
        self,
        context: Context,
        script: str,
        original: Stack,
        trials: Trials,
        unwanted: Collection[str],
    ) -> None:
        self._context, self._script, self._trials = context, script, trials
        self._unwanted = unwanted
        self._rewrites: dict[str, Rewrite] = {}
        self._built: dict[tuple[str, ...], Stack] = {(): original}

    def add(self, rewrite: Rewrite) -> None:
        """Let a rewrite be named like a rule. It replaces an earlier one of its name."""
        self._rewrites[rewrite.rule] = rewrite
        self._built = {key: each for key, each in self._built.items() if rewrite.rule not in key}

    def build(self, rules: Iterable[str]) -> Stack:
        """Apply the rewrites and then the rules, in a fixed order, so a set gives one stack."""
        return self._stacked(self._in_order(rules))

    def guess(self, rules: Iterable[str]) -> Stack | None:
        """Build a stack before the check has shown which lines run, which seldom changes it."""
        stack = self._built[()]
        with contextlib.suppress(ProfineError):
            for rule in self._in_order(rules):
                stack = stack.extended(self._context, rule)
        return stack if stack.rules else None

    def advise(self, profile: ProfileRecord, stack: Stack) -> list[Suggestion]:
        """Return the suggestions from a stack's profile, and build later edits on its facts."""
        measured = Measurements(profile, stack.version.files)
        for rules, built in self._built.items():
            if built.version.key == stack.version.key and measured.run:
                self._built[rules] = replace(built, measured=measured)
        context = Context(
            self._context.project.overlaid(stack.version.all_files), self._context.store
        )
        found = suggestions_for(context, self._script, measured)
        if self._trials.seeks_speed:
            self._trials.outside_rules |= {each.rule for each in found if each.acts_outside}
        return [s.model_copy(update={"against_prefs": s.rule in self._unwanted}) for s in found]

    def _in_order(self, rules: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(set(rules).__contains__, {**self._rewrites, **self._context.catalog}))

    def _stacked(self, rules: tuple[str, ...]) -> Stack:
        if rules not in self._built:
            lines_run = frozenset(self._trials.baseline().lines_run)
            below = replace(self._stacked(rules[:-1]), lines_run=lines_run)
            rewrite = self._rewrites.get(rules[-1])
            self._built[rules] = (
                below.with_rewrite(rewrite) if rewrite else below.extended(self._context, rules[-1])
            )
        return self._built[rules]
