"""The stages that run nothing: read, interpret and suggest."""

from profine_ls.profiles import bottlenecks
from profine_ls.reading.architecture import confirm, read_architecture
from profine_ls.reading.program import Program, RecordedRun
from profine_ls.records.analysis import (
    ArchitectureRecord,
    BottleneckReport,
    NotSuggested,
    Suggestion,
    SuggestionReport,
)
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.engine import find_issues, why_nothing_was_found
from profine_ls.rules.registry import is_accounted_for
from profine_ls.settings.tables import load_extractors
from profine_ls.workflows.assist.assistant import Assistant, assistant_for
from profine_ls.workflows.assist.completing import completed
from profine_ls.workflows.assist.evidence import Evidence
from profine_ls.workflows.assist.explaining import explanation
from profine_ls.workflows.assist.hot_spots import hot_spots
from profine_ls.workflows.assist.ranking import reranked
from profine_ls.workflows.assist.tasks import is_advice
from profine_ls.workflows.context import Context
from profine_ls.workflows.measurements import Measurements
from profine_ls.workflows.store import Store

_SWITCH_YIELD = 0.1


def read(context: Context, script: str) -> ArchitectureRecord:
    extractors, program = load_extractors(context.project.root), context.program(script)
    record = read_architecture(program, extractors, script, context.root_from_output)
    if measurements := latest_measurements(context.store, script):
        record = confirm(record, measurements.profile)
    if assistant := assistant_for(context):
        record = completed(assistant, record, Evidence(script, program.sources, measurements))
    return context.store.save(record)


def interpret(
    context: Context, profile: ProfileRecord, origin: Store | None = None
) -> BottleneckReport:
    """`origin` holds the profile's run, if the context's own store does not."""
    moved = profile.model_copy(update={"project_root": context.root_from_output})
    report = bottlenecks.interpret(moved)
    if assistant := assistant_for(context):
        measurements = Measurements.of(origin or context.store, profile)
        said = explanation(assistant, Evidence(profile.script, measurements.snapshot, measurements))
        report = report.model_copy(update={"llm_explanation": said, "llm": assistant.use})
    return context.store.save(report)


def suggest(context: Context, script: str, measurements: Measurements | None) -> SuggestionReport:
    return suggest_with(assistant_for(context), context, script, measurements)


def suggest_with(
    assistant: Assistant | None, context: Context, script: str, measurements: Measurements | None
) -> SuggestionReport:
    suggestions, spots = suggestions_for(context, script, measurements), []
    program = _program(context, script, measurements)
    if assistant:
        evidence = Evidence(script, program.sources, measurements)
        covered = (
            finding
            for found in suggestions
            if not (found.no_effect or found.whole_step or found.level == "on_request")
            for finding in found.findings
            if finding.fixable or is_advice(found.rule, context.catalog[found.rule])
        )
        spots = hot_spots(program, evidence.costs, covered)
        suggestions = reranked(assistant, suggestions, evidence)
    report = SuggestionReport(
        script=script,
        project_root=context.root_from_output,
        run_id=measurements.profile.run_id if measurements else None,
        suggestions=suggestions,
        not_suggested=[
            NotSuggested(rule=rule, reason=why_nothing_was_found(program, rule, entry))
            for rule, entry in context.catalog.items()
            if is_accounted_for(rule) and all(found.rule != rule for found in suggestions)
        ],
        hot_spots=spots,
        llm=assistant.use if assistant else None,
    )
    return context.store.save(report)


def suggestions_for(
    context: Context, script: str, measurements: Measurements | None, run: RecordedRun | None = None
) -> list[Suggestion]:
    """One for each rule that fires, the costliest lines first.

    `run` gives the facts, if the measurements are of an edited version.
    """
    program = _program(context, script, measurements, run)
    issues = find_issues(program, context.catalog, requested=context.catalog)
    suggestions = []
    for rule, entry in context.catalog.items():
        if not (own := [issue for issue in issues if issue.rule == rule]):
            continue
        fixable = [issue for issue in own if issue.fixable]
        cost = measurements and measurements.cost_of(fixable or own, program.sources)
        suggestions.append(
            Suggestion(
                rank=0,
                rule=rule,
                title=entry.title,
                explanation=entry.explanation,
                edit_class=entry.edit_class,
                fixable=bool(fixable),
                share=cost.share if cost else None,
                cost_ms=cost.ms if cost else None,
                no_effect=measurements.why_no_effect(rule, entry) if measurements else None,
                findings=[issue.to_entry() for issue in own],
                level=entry.level if any(i.level == entry.level for i in own) else "on_request",
                whole_step=bool(cost and cost.whole_step),
                always_listed=is_accounted_for(rule),
            )
        )
    ranked = enumerate(sorted(suggestions, key=_rank), 1)
    return [found.model_copy(update={"rank": rank}) for rank, found in ranked]


def _program(
    context: Context, script: str, measurements: Measurements | None, run: RecordedRun | None = None
) -> Program:
    context.program(script)
    # A run may have shown the script to load files by other means than imports.
    if measurements is None:
        return Program(context.project, [script])
    files = [script, *measurements.snapshot]
    return Program(context.project, files, measurements.profile, run or measurements.run)


def _rank(found: Suggestion) -> tuple[bool, bool, bool, float]:
    """A line's cost can go altogether; a switch takes only a part of the time that it acts on."""
    expected = (found.share or 0.0) * (_SWITCH_YIELD if found.whole_step else 1)
    is_optional = found.level == "on_request"
    return (
        found.no_effect is not None,
        is_optional,
        found.share is None and found.level != "warning",
        -expected,
    )


def latest_measurements(store: Store, script: str) -> Measurements | None:
    for run in store.runs():
        if run.script == script and run.kind != "benchmark":
            profile = store.load(ProfileRecord, store.run_folder(run.id))
            return Measurements(profile, store.snapshot(run))
    return None
