"""Asks an LLM why the measured lines cost what they do, for `interpret`."""

from profine_ls.assist.assistant import Assistant, Question, required_assistant
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.sharing import why_withheld
from profine_ls.attribution import bottlenecks
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.llm.answers import Reading
from profine_ls.llm.faults import LlmFault
from profine_ls.measure.versions import readable_files
from profine_ls.records.base import Location
from profine_ls.records.llm import Explanation, LineExplanation, LlmNote
from profine_ls.records.profile import LineCost
from profine_ls.store.history import measurements_for

_MAX_NOTES = 8


def explain_line(context: Context, place: Location) -> LineExplanation:
    """Explain the cost of a line of the current code from the newest profile, without a run.

    After a fault, the record still has the cost, and `llm.faults` says what went wrong.
    """
    assistant = required_assistant(context)
    if reason := why_withheld(context.project.root, place.file):
        raise ProfineError(f"This file is never sent to an LLM: {reason}.")
    if (measurements := measurements_for(context.store, place.file)) is None:
        raise ProfineError("No profile covers this file. Profile its script first.", place.file)
    profile, files = measurements.profile, readable_files(context.project, measurements.snapshot)
    briefing = Briefing(profile.script, files, measurements)
    cost = briefing.cost_at(place)
    return LineExplanation(
        script=profile.script,
        project_root=context.root_from_output,
        run_id=profile.run_id,
        cost=cost,
        reason=bottlenecks.explain(cost),
        llm_explanation=explanation(assistant, briefing, cost),
        llm=assistant.use,
    )


def explanation(
    assistant: Assistant, briefing: Briefing, focus: LineCost | None = None
) -> Explanation | None:
    first = [focus] if focus else []
    question = Question(
        "interpret",
        f"explain {focus or 'the profile'}",
        briefing.files_by_cost(*(cost.file for cost in first)),
        [*first, *briefing.hot_lines],
        needs_first_place=focus is not None,
        values={"evidence": briefing.told(*first), "focus": focus},
    )
    try:
        answer, grounding = assistant.ask(question, Reading)
    except LlmFault:
        return None
    notes = [
        LlmNote(file=note.file, line=note.line, text=text)
        for note in dict.fromkeys(answer.notes)
        if grounding.keeps(grounding.shown.shows(note.file, note.line))
        if (text := grounding.text(note.text))
    ]
    return Explanation(summary=grounding.text(answer.summary), notes=notes[:_MAX_NOTES])
