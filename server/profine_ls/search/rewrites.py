"""Tries the edits that an LLM writes. They are shown first, and face the same trials as rules."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from profine_ls.assist.assistant import Assistant
from profine_ls.assist.author import Author
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.hot_spots import hot_spots
from profine_ls.assist.tasks import Task, class_of, entry_task, is_advice, line_task
from profine_ls.context import Context, LlmRewrite
from profine_ls.edits.stack import Stack
from profine_ls.edits.suggestions import program_with_profile, suggestions_for
from profine_ls.errors import OutOfBudget
from profine_ls.measure.versions import moved_places
from profine_ls.records.analysis import Suggestion
from profine_ls.records.base import Location
from profine_ls.records.llm import Attempt
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import because
from profine_ls.records.search import Trial
from profine_ls.rules.registry import is_built_in
from profine_ls.search.candidates import why_not_allowed
from profine_ls.search.options import SearchOptions
from profine_ls.search.screening import MIN_GAIN
from profine_ls.search.state import SearchState
from profine_ls.search.trials import Trials
from profine_ls.store.measurements import Measurements

_MIN_SHARE = 0.05  # Advice needs this share to be worth a request and its trials.


@dataclass
class Rewrites:
    assistant: Assistant
    script: str
    state: SearchState
    options: SearchOptions
    # This opens the machine when it is first needed.
    trials: Callable[[], Trials]
    # This is called with the seconds that the user took to decide.
    on_waited: Callable[[float], None]
    attempts: list[Attempt] = field(default_factory=list)

    def run(self, profile: ProfileRecord) -> None:
        """Try the advice and the hot spots that the rules have left, the costliest first."""
        state, trials = self.state, self.trials()
        profiled, tried = state.best.original, dict[str, list[Location]]()
        while len(tried) < self.assistant.settings.edits and self.assistant.outage is None:
            best = state.best
            if best.version is not profiled:
                if (latest := trials.profile(best).profile) is None:
                    return
                profile, profiled = latest, best.version
            briefing = Briefing(self.script, profiled.files, Measurements(profile, profiled.files))
            earlier = [place for places in tried.values() for place in places]
            covered = moved_places(earlier, best.original.files, profiled.files)
            tasks = self._tasks(briefing, covered)
            if (task := next((t for t in tasks if t.rule not in tried), None)) is None:
                return
            tried[task.rule] = moved_places(task.places, profiled.files, best.original.files)
            state.pending = [task.rule]
            if trials.seconds_left <= 0:
                raise OutOfBudget
            if (baseline := trials.baseline()).failure:
                self._reject(task, baseline)
                return
            self.attempt(task, briefing)

    def attempt(self, task: Task, briefing: Briefing) -> None:
        """Have the LLM write one edit, and keep it or record why it was rejected."""
        author, trial = Author(self.assistant, task, briefing), Trial()
        self.state.pending = [task.rule]
        try:
            for proposal in author.proposals():
                if not self._is_approved(proposal):
                    trial = Trial()
                    author.failed(because("not_approved"))
                    break
                stack = self.state.best.with_proposal(proposal)
                baseline = self.trials().baseline()
                trial = baseline if baseline.failure else self._judge(task, proposal, stack)
                if trial.failure is None:
                    author.kept()
                    self.state.keep(stack, trial)
                    self.state.pending = []
                    return
                author.failed(trial.failure)
                if self.trials().baseline().failure or trial.undecided:  # No repair could help.
                    break
                if self.trials().seconds_left <= 0:
                    self._reject(task, trial)
                    raise OutOfBudget
        finally:
            self.attempts += author.attempts
        self._reject(task, trial.model_copy(update={"failure": author.reason}))

    def _is_approved(self, proposal: LlmRewrite) -> bool:
        context, started = self.assistant.context, time.monotonic()
        agrees = self.assistant.settings.run_unseen or context.ui.review_edit(proposal)
        context.raise_if_cancelled()
        self.on_waited(time.monotonic() - started)
        return agrees

    def _judge(self, task: Task, proposal: LlmRewrite, stack: Stack) -> Trial:
        trials, state = self.trials(), self.state
        if (trial := trials.check(stack)).failure:
            return trial
        # The other edits' tolerance could hide a mistake in this one.
        if stack.edit_class is not task.edit_class:
            alone = Stack(state.best.version).with_proposal(proposal)
            if (trial := trials.check_last(stack, alone)).failure:
                return trial
        if state.best.steps:
            trial = state.gains[task.rule] = trials.screen(stack, [state.best])[0]
            if trial.failure or (not trial.undecided and (trial.gain or math.inf) < MIN_GAIN):
                failure = trial.failure or because("adds_nothing", gain=trial.gain)
                return trial.model_copy(update={"failure": failure})
        return state.judged(stack, trials.confirm(stack))

    def _reject(self, task: Task, trial: Trial) -> None:
        self.state.pending = []
        self.state.reject(task.rule, trial.model_copy(update={"unverified": False}))

    def _tasks(self, briefing: Briefing, covered: list[Location]) -> Iterator[Task]:
        own, original = self.assistant.context, self.state.best.original
        context = Context(own.project.overlaid(briefing.files), own.store)
        program = program_with_profile(context, self.script, briefing.measurements)
        tasks: list[tuple[float, Task]] = []
        for found in suggestions_for(context, self.script, briefing.measurements):
            entry = context.catalog[found.rule]
            if self._is_worth_asking(found) and (task := entry_task(program, found.rule, entry)):
                tasks.append((0.0 if found.whole_step else found.share or 0.0, task))
                covered = [*covered, *task.places]
        spots = hot_spots(program, briefing.costs, covered) if self.options.goal == "speed" else []
        for spot in spots:
            # What an edit wrote has no line in the original, and is left as it is.
            for origin in moved_places([spot], briefing.files, original.files):
                tasks.append((spot.share, line_task(spot, origin)))
        return (task for _, task in sorted(tasks, key=lambda pair: -pair[0]))

    def _is_worth_asking(self, found: Suggestion) -> bool:
        entry, options = self.assistant.context.catalog[found.rule], self.options
        if not is_advice(found.rule, entry) or options.goal not in entry.goals or found.no_effect:
            return False
        if found.level == "on_request" and found.rule not in self.assistant.context.requested:
            return False
        is_unmeasured = found.share is None or options.goal == "memory"
        is_own = not is_built_in(found.rule, entry)
        is_costly = is_own if is_unmeasured else (found.share or 0.0) >= _MIN_SHARE
        return is_costly and not why_not_allowed(class_of(entry), options)
