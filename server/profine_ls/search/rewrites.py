"""Keeps track of the hot code, and of who could rewrite it. The most promising writer is next.

Every rewrite is of the original code. So it can be asked for at once, and stays usable whichever
rules are kept in the meantime.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from profine_ls.assist.assistant import Assistant
from profine_ls.assist.author import Author
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.hot_spots import MIN_AVOIDABLE_SHARE, Region, region_at, regions
from profine_ls.assist.tasks import Task, class_of, entry_task, is_advice, region_task
from profine_ls.context import Context, Rewrite
from profine_ls.edits.stack import Stack
from profine_ls.edits.suggestions import program_with_profile, suggestions_for
from profine_ls.errors import OutOfBudget, ProfineError
from profine_ls.records.analysis import Suggestion
from profine_ls.records.base import EditClass, Location
from profine_ls.records.llm import Attempt, HotSpot
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.search import Trial
from profine_ls.rules.registry import built_in_rules, is_built_in
from profine_ls.rules.transformations.base import HotCode, Transformation
from profine_ls.search.candidates import (
    Outlook,
    promise_of,
    why_not_allowed,
    why_not_compile,
    yield_of,
)
from profine_ls.search.options import SearchOptions
from profine_ls.search.state import SearchState
from profine_ls.search.trials import Trials
from profine_ls.search.writers import Asking, Spot, Transforming, Writer
from profine_ls.settings.tables import Optimization
from profine_ls.store.measurements import Measurements

_MIN_SHARE = 0.05  # Advice and transformations need this share to be worth their trials.
_STILL_HOT = 0.2  # Code that keeps this share after a rewrite is given to the LLM again.
_UNCOVERED_SHARE = 0.25
_YIELD = 0.8  # A rule's fix for the same time goes first, since it needs no reading.
_BY_AN_LLM = Optimization(title="", explanation="", edit_class=EditClass.REORDERED)


class Rewrites:
    def __init__(
        self,
        context: Context,
        script: str,
        state: SearchState,
        options: SearchOptions,
        assistant: Assistant | None,
    ) -> None:
        """Prepare for the `context` that was profiled. `open` must be called before any trial."""
        self._context, self._script, self._state, self._options = context, script, state, options
        self.assistant, self.writers = assistant, list[Writer]()
        measured, original = state.best.measured, state.best.original
        assert measured is not None
        self._briefing, self._profile = Briefing(script, original.files, measured), measured.profile
        self._program = program_with_profile(context, script, measured)
        self._spots: dict[ast.stmt, Spot] = {}
        self._trials: Trials | None = None
        self._seeks_spots = options.goal == "speed"
        self._has_read_advice = False

    def open(self, state: SearchState, trials: Trials, register: Callable[[Rewrite], None]) -> None:
        self._state, self._trials, self._register = state, trials, register
        trials.between_trials = partial(self._sift_answers, trials)

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for writer in self._asking for attempt in writer.author.attempts]

    @property
    def uncovered(self) -> HotSpot | None:
        """Return the hottest code, if a rewrite could shorten it and no edit that is kept has."""
        found = regions(self._program, self._briefing)
        outside = [each for each in found if each.acts_outside and each.worth >= _UNCOVERED_SHARE]
        hottest = max(found, key=lambda each: (each in outside, each.share), default=None)
        if hottest is None or max(hottest.avoidable_share, hottest.worth) < _UNCOVERED_SHARE:
            return None
        is_one_call = not isinstance(hottest.statement, ast.FunctionDef | ast.For | ast.While)
        # A switch may have shortened it.
        has_shrunk = not outside and 1 - 1 / self._state.step_gain > hottest.share / 2
        if is_one_call or has_shrunk:
            return None
        found_at = [place for edit in self._state.best.edits for place in edit.found_at]
        spot = self._spot_of(hottest)
        is_left = spot.gain == 1 and spot.best_share >= _UNCOVERED_SHARE
        return hottest.spot if is_left and not any(map(hottest.holds, found_at)) else None

    @property
    def wants_profiles(self) -> bool:
        if not self._seeks_spots:
            return False
        tried = {writer.rule for writer in self.writers if writer.is_done}
        untried = (writer for spot in self._spots.values() for writer in self._transforming(spot))
        is_left = any(w.rule not in tried and not w.entry.startup_s for w in untried)
        return is_left or self._may_ask or any(not writer.is_done for writer in self._asking)

    def only_at(self, place: Location) -> Asking:
        """Have the LLM rewrite the code around one line, and nothing else."""
        self._seeks_spots, self._has_read_advice = False, True
        if (region := self._region_at(place)) is None:
            raise ProfineError("There is no code on this line.", place.file, place.line)
        spot = self._spot_of(region)
        self._describe([spot])
        return self._ask(spot, self._task_for(spot, place), least_promise=1.0)

    def see(self, profile: ProfileRecord, stack: Stack) -> None:
        """Note what the code costs in a stack, and set writers to work on what is hot."""
        if self._seeks_spots:
            self._note_costs(profile, stack)
            known = {writer.rule for writer in self.writers}
            # Of writers that promise the same, the first goes first, and callers stand last.
            spots = sorted(self._spots.values(), key=lambda spot: -spot.region.statement.lineno)
            found = [writer for spot in spots for writer in self._transforming(spot)]
            self.writers += [w for w in found if w.rule not in known and w.promise >= _MIN_SHARE]
        if not self._has_read_advice:
            self._has_read_advice = True
            self._ask_about_advice()
        if self._seeks_spots:
            self._ask_about_spots()

    def goes_before(self, rules: Sequence[Suggestion]) -> bool:
        writer = self._next_writer()
        if writer is None or not rules:
            return writer is not None
        is_waiting = writer.is_busy or writer.entry.startup_s
        return not is_waiting and _YIELD * writer.worth > promise_of(rules)

    def next_offer(self) -> Writer | None:
        writer, trials = self._next_writer(), self._trials
        assert writer is not None and trials is not None
        self._state.pending = [writer.rule]
        if trials.seconds_left <= 0:
            raise OutOfBudget
        if writer.entry.startup_s and not self._is_worth_compiling(writer):
            writer.is_done = True
            return None
        self._describe([writer.spot] if isinstance(writer, Transforming) else [])
        if rewrite := writer.best(trials.shadow):
            self._register(rewrite)
            if writer.spot.region.acts_outside and trials.seeks_speed:
                trials.outside_rules.add(rewrite.rule)
            return writer
        self._reject_if_failed(writer)
        return None

    def _sift_answers(self, trials: Trials) -> None:
        """Judge the answers that have come, so that repairs are written during the next trial."""
        with suppress(OutOfBudget):  # The trial that is due decides whether time is up.
            for writer in self._asking:
                if writer.author.has_answer and writer.promise >= _MIN_SHARE:
                    writer.sift(trials.shadow)
                    self._reject_if_failed(writer)

    def _reject_if_failed(self, writer: Writer) -> None:
        if writer.is_done and writer.failure:
            self._state.reject(writer.rule, Trial(failure=writer.failure))

    @property
    def _asking(self) -> list[Asking]:
        return [writer for writer in self.writers if isinstance(writer, Asking)]

    @property
    def _may_ask(self) -> bool:
        assistant = self.assistant
        return bool(
            assistant and not assistant.outage and len(self._asking) < assistant.settings.edits
        )

    def _next_writer(self) -> Writer | None:
        """Return the most promising writer. One that is busy or compiles waits for the others."""
        kept = [writer for writer in self.writers if writer.rule in self._state.best.rules]
        left = [w for w in self.writers if not w.is_done and w.promise >= _MIN_SHARE]
        left = [writer for writer in left if not any(map(writer.is_covered_by, kept))]
        return max(
            left, key=lambda w: (not w.is_busy, not w.entry.startup_s, w.worth), default=None
        )

    def _region_at(self, place: Location) -> Region | None:
        costly = (each for each in regions(self._program, self._briefing) if each.holds(place))
        return next(costly, None) or region_at(self._program, place)

    def _spot_of(self, region: Region) -> Spot:
        if region.statement not in self._spots:
            self._spots[region.statement] = Spot(region)
            self._spots[region.statement].take_costs(region)
        return self._spots[region.statement]

    def _note_costs(self, profile: ProfileRecord, stack: Stack) -> None:
        files = stack.version.files
        briefing = Briefing(self._script, files, Measurements(profile, files))
        for region in regions(self._program, self._briefing):
            spot = self._spot_of(region)
            spot.share = spot.avoidable_share = spot.outside_share = 0.0
        for region in regions(stack.program(self._context), briefing):
            if (own := region.found_in(self._program)) and own.statement in self._spots:
                self._spots[own.statement].take_costs(region)

    def _transforming(self, spot: Spot) -> Iterator[Transforming]:
        """Yield the writers whose transformation fits a spot, and could save anything."""
        hot = HotCode(spot.region.module, spot.region.statement, None)
        for name, rule in built_in_rules("transformation").items():
            if name in self._context.catalog and isinstance(rule, Transformation):
                saving = rule.saving(self._profile) if rule.saving else None
                place, entry = (
                    f"{hot.module.path}:{hot.statement.lineno}",
                    self._context.catalog[name],
                )
                writer = Transforming(spot, f"{name}:{place}", entry, rule, saving)
                is_costly = (spot.share or spot.outside_share) if saving is None else saving
                if is_costly and any(1 for _ in rule.write(hot)):
                    yield writer

    def _is_worth_compiling(self, writer: Writer) -> bool:
        assert self._trials is not None and self._briefing.measurements is not None
        trials, measured = self._trials, self._briefing.measurements
        outlook = Outlook(trials.seconds_left, trials.baseline().planned_steps, trials.pace)
        cost_ms = writer.spot.share * measured.profile.step_ms.mean / self._state.step_gain
        is_possible = not measured.why_no_effect(writer.rule, writer.entry)
        is_hot = writer.spot.avoidable_share >= _STILL_HOT
        return is_possible and is_hot and not why_not_compile(cost_ms, writer.entry, outlook)

    def _describe(self, spots: Sequence[Spot]) -> None:
        """Capture the calls of these spots, and of all that writers wait for, in one run."""
        if self._trials is None or all(spot.is_described for spot in spots):
            return
        wanted = [*spots, *(w.spot for w in self.writers if not (w.is_done or w.entry.startup_s))]
        found = self._trials.describe(list(dict.fromkeys(spot.region.unit for spot in wanted)))
        for spot in wanted:
            spot.calls, spot.is_described = found.get(spot.region.unit), True

    def _ask_about_spots(self) -> None:
        hot = sorted(
            self._spots.values(), key=lambda spot: (-spot.outside_share, -spot.avoidable_share)
        )
        wanted = [spot for spot in hot if self._may_ask and self._is_open(spot)]
        room = self.assistant.settings.edits - len(self._asking) if self.assistant else 0
        self._describe(wanted := wanted[:room])
        for spot in wanted:
            earlier = [writer for writer in self._asking if writer.spot is spot]
            task = self._task_for(spot, spot.region.spot)
            task = replace(task, rule=task.rule + (f"#{len(earlier) + 1}" if earlier else ""))
            kept = [draft for writer in earlier for draft in writer.author.drafts if draft.is_kept]
            self._ask(spot, replace(task, to_beat=kept[-1].answer if kept else None))

    def _is_open(self, spot: Spot) -> bool:
        earlier = [writer for writer in self._asking if writer.spot is spot]
        if not earlier:
            return spot.best_share >= MIN_AVOIDABLE_SHARE
        has_gained = earlier[-1].rule in self._state.best.rules
        return has_gained and spot.best_share >= _STILL_HOT

    def _task_for(self, spot: Spot, place: Location) -> Task:
        assert self.assistant is not None
        settings = self.assistant.settings
        return region_task(self._program, spot.region, place, spot.calls, settings)

    def _ask_about_advice(self) -> None:
        context, measured = self._context, self._briefing.measurements
        found = suggestions_for(context, self._script, measured) if self.assistant else []
        for each in filter(self._is_worth_asking, found):
            task = entry_task(self._program, each.rule, context.catalog[each.rule])
            if task and self._may_ask and (region := self._region_at(task.places[0])):
                spot = Spot(region) if each.whole_step else self._spot_of(region)
                promise = (each.judged_share or 0.0) * yield_of(each)
                self._ask(spot, task, least_promise=max(_MIN_SHARE, promise))

    def _ask(self, spot: Spot, task: Task, least_promise: float = 0.0) -> Asking:
        assert self.assistant is not None
        author, entry = Author(self.assistant, task, self._briefing), task.entry or _BY_AN_LLM
        writer = Asking(spot, task.rule, entry, self.assistant, author, self._waited, least_promise)
        self.writers.append(writer)
        author.ask()
        return writer

    def _waited(self, seconds: float) -> None:
        if self._trials:
            self._trials.extend_deadline(seconds)

    def _is_worth_asking(self, found: Suggestion) -> bool:
        entry, options = self._context.catalog[found.rule], self._options
        if not is_advice(found.rule, entry) or options.goal not in entry.goals or found.no_effect:
            return False
        if found.level == "on_request" and found.rule not in self._context.requested:
            return False
        is_unmeasured = found.share is None or options.goal == "memory"
        is_own = not is_built_in(found.rule, entry)
        is_costly = is_own if is_unmeasured else (found.judged_share or 0.0) >= _MIN_SHARE
        return is_costly and not why_not_allowed(class_of(entry), options)
