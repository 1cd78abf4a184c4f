"""The edit stage: stacks of fixes, written beside the user's files and never over them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from profine_ls.assist import tasks
from profine_ls.assist.assistant import Assistant, assistant_for, required_assistant
from profine_ls.assist.author import Author
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.hot_spots import region_at
from profine_ls.context import Context
from profine_ls.edits.folder import save_edit
from profine_ls.edits.stack import NoFix, Stack, reason_of
from profine_ls.errors import ProfineError
from profine_ls.measure.versions import current_version, moved_places
from profine_ls.records.analysis import Suggestion, SuggestionReport
from profine_ls.records.base import EditClass
from profine_ls.records.changes import ChangeManifest
from profine_ls.records.reasons import Reason, because
from profine_ls.report.reasons import skipped_edit
from profine_ls.stages.suggest import suggest_with
from profine_ls.store.measurements import Measurements, latest_measurements


def edit(
    context: Context,
    script: str,
    report: SuggestionReport | None,
    chosen: Sequence[str] = (),
    top: int = 1,
) -> ChangeManifest:
    """Apply the `chosen` ranks, rules or hot lines, or else the `top` best suggestions.

    With an LLM, those include advice, and after them the hot spots that no rule covers.
    """
    names_a_line = any(map(tasks.place_named, chosen))
    assistant = required_assistant(context) if names_a_line else assistant_for(context)
    measurements = latest_measurements(context.store, script)
    if report is None and chosen:
        report = _ranked_by_an_llm(context, script, measurements)
    report = report or suggest_with(None if chosen else assistant, context, script, measurements)
    if report.script != script:
        raise ProfineError(f"These suggestions are for {report.script}, not for {script}.")
    files = [finding.file for found in report.suggestions for finding in found.findings]
    files += measurements.files if measurements else []
    stack = Stack(current_version(context, script, also=files), measured=measurements)
    unasked = {} if chosen else _unasked(context, report)
    rules = [_rule_named(context, report.suggestions, name) for name in chosen]
    for place in filter(None, map(tasks.place_named, rules)):
        Briefing(script, stack.original.files, measurements).cost_at(place)
    skipped = []
    for rule in dict.fromkeys(rules or unasked):
        if not chosen and len(stack.steps) >= top:
            break
        try:
            if reason := unasked.get(rule):
                raise NoFix(reason)
            briefing = Briefing(script, stack.version.files, measurements)
            if assistant and (task := _task_for(assistant, stack, rule, briefing, bool(chosen))):
                stack = _written(assistant, stack, task, briefing)
            else:
                stack = stack.extended(context, rule)
        except ProfineError as error:
            skipped.append(skipped_edit(rule, reason_of(error)))
    return save_edit(context, script, stack, skipped, assistant.use if assistant else None)


def _ranked_by_an_llm(
    context: Context, script: str, measurements: Measurements | None
) -> SuggestionReport | None:
    """Return the stored LLM ranking, which the user last saw and which cannot be recomputed."""
    with contextlib.suppress(ProfineError):
        stored = context.store.load(SuggestionReport)
        run_id = measurements.profile.run_id if measurements else None
        if stored.llm and (stored.script, stored.run_id) == (script, run_id):
            return stored
    return None


def _unasked(context: Context, report: SuggestionReport) -> dict[str, Reason | None]:
    """Return the rules that are next in line, each with any reason to pass it over."""
    reasons = {}
    for found in (found for found in report.suggestions if found.rule in context.catalog):
        entry = context.catalog[found.rule]
        if context.llm and tasks.is_advice(found.rule, entry):
            found = found.model_copy(update={"fixable": True, "edit_class": tasks.class_of(entry)})
        reasons[found.rule] = _why_not_unasked(found)
    spots = report.hot_spots[: context.llm.edits] if context.llm else []
    return reasons | dict.fromkeys(map(tasks.line_rule, spots))


def _why_not_unasked(found: Suggestion) -> Reason | None:
    if found.no_effect or not found.can_be_tried:
        return found.no_effect_cause
    if found.against_prefs:
        return because("against_preferences", rule=found.rule)
    if found.edit_class is EditClass.CHANGES_TRAINING:
        return because("ask_for_training_change", rule=found.rule)
    return because("on_request", rule=found.rule) if found.level == "on_request" else None


def _rule_named(context: Context, suggestions: Sequence[Suggestion], name: str) -> str:
    if place := tasks.place_named(name):
        return tasks.line_rule(place)
    rule = next((found.rule for found in suggestions if str(found.rank) == name), name)
    if rule not in context.catalog:
        offered = ", ".join(f"{found.rank} ({found.rule})" for found in suggestions) or "none"
        raise ProfineError(f"No optimization is called {name!r}. The suggestions are: {offered}.")
    return rule


def _task_for(
    assistant: Assistant, stack: Stack, rule: str, briefing: Briefing, is_chosen: bool
) -> tasks.Task | None:
    """Return the LLM's task, or None if a rule writes the edit.

    The LLM goes past a rule's obstacle only on request.
    """
    context, files = assistant.context, stack.version.files
    if place := tasks.place_named(rule):
        for moved in moved_places([place], stack.original.files, files):
            program = stack.program(context)
            if region := region_at(program, moved):
                region.costs = [cost for cost in briefing.costs if region.holds(cost)]
                task = tasks.region_task(program, region, moved, None, assistant.settings)
                return replace(task, rule=tasks.line_rule(place), candidates=1)
        raise NoFix(because("line_changed"))
    entry = context.catalog[rule]
    if not is_chosen and not tasks.is_advice(rule, entry):
        return None
    stack.refuse_alternatives(context, rule)
    return tasks.entry_task(stack.program(context), rule, entry)


def _written(assistant: Assistant, stack: Stack, task: tasks.Task, briefing: Briefing) -> Stack:
    author = Author(assistant, task, briefing)
    while author.can_go_on:
        for draft in author.next_drafts():
            assert draft.rewrite is not None
            return stack.with_rewrite(draft.rewrite)
    raise NoFix(author.reason)
