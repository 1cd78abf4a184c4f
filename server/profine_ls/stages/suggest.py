"""The suggest stage, which ranks the optimizations that apply to a script."""

from profine_ls.assist.assistant import Assistant, assistant_for
from profine_ls.assist.briefing import Briefing
from profine_ls.assist.hot_spots import hot_spots
from profine_ls.assist.ranking import reranked
from profine_ls.assist.tasks import is_advice
from profine_ls.context import Context
from profine_ls.edits.suggestions import program_with_profile, suggestions_for
from profine_ls.records.analysis import SuggestionReport
from profine_ls.records.cells import with_cells
from profine_ls.report.reasons import skipped_edit
from profine_ls.rules.engine import why_nothing_was_found
from profine_ls.store.measurements import Measurements


def suggest(context: Context, script: str, measurements: Measurements | None) -> SuggestionReport:
    return suggest_with(assistant_for(context), context, script, measurements)


def suggest_with(
    assistant: Assistant | None, context: Context, script: str, measurements: Measurements | None
) -> SuggestionReport:
    suggestions, spots = suggestions_for(context, script, measurements), []
    program = program_with_profile(context, script, measurements)
    if assistant:
        briefing = Briefing(script, program.sources, measurements)
        covered = (
            finding
            for found in suggestions
            if not (found.no_effect or found.whole_step or found.level == "on_request")
            for finding in found.findings
            if finding.fixable or is_advice(found.rule, context.catalog[found.rule])
        )
        spots = hot_spots(program, briefing, covered)
        suggestions = reranked(assistant, suggestions, briefing)
    report = SuggestionReport(
        script=script,
        project_root=context.root_from_output,
        run_id=measurements.profile.run_id if measurements else None,
        whole=measurements.profile.whole if measurements else "step",
        suggestions=suggestions,
        not_suggested=[
            skipped_edit(rule, why_nothing_was_found(program, rule, entry))
            for rule, entry in context.catalog.items()
            if entry.is_main and all(found.rule != rule for found in suggestions)
        ],
        hot_spots=spots,
        llm=assistant.use if assistant else None,
    )
    return context.store.save(with_cells(report, program.sources))
