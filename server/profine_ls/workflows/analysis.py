"""The stages that run nothing: read, interpret and suggest."""

from collections.abc import Iterable

from profine_ls.profiles import bottlenecks
from profine_ls.reading.architecture import confirm, read_architecture
from profine_ls.reading.program import Program
from profine_ls.records.analysis import (
    ArchitectureRecord,
    BottleneckReport,
    Suggestion,
    SuggestionReport,
)
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.engine import find_issues
from profine_ls.settings.tables import load_extractors
from profine_ls.workflows.context import Context
from profine_ls.workflows.measurements import Measurements
from profine_ls.workflows.store import Store


def read(context: Context, script: str) -> ArchitectureRecord:
    extractors = load_extractors(context.project.root)
    record = read_architecture(
        context.program(script), extractors, script, context.root_from_output
    )
    if measurements := latest_measurements(context.store, script):
        record = confirm(record, measurements.profile)
    return context.store.save(record)


def interpret(context: Context, profile: ProfileRecord) -> BottleneckReport:
    moved = profile.model_copy(update={"project_root": context.root_from_output})
    return context.store.save(bottlenecks.interpret(moved))


def suggest(context: Context, script: str, measurements: Measurements | None) -> SuggestionReport:
    """One suggestion for each rule that fires, the costliest lines first."""
    program = analysed_program(context, script, measurements.snapshot if measurements else ())
    issues = find_issues(program, context.catalog)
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
                no_effect=measurements.why_no_effect(entry) if measurements else None,
                findings=[issue.to_entry() for issue in own],
            )
        )
    suggestions.sort(key=lambda found: (found.no_effect is not None, -(found.share or 0.0)))
    report = SuggestionReport(
        script=script,
        project_root=context.root_from_output,
        run_id=measurements.profile.run_id if measurements else None,
        suggestions=[
            found.model_copy(update={"rank": rank}) for rank, found in enumerate(suggestions, 1)
        ],
    )
    return context.store.save(report)


def analysed_program(context: Context, script: str, also: Iterable[str]) -> Program:
    """The script's imports, with the files that a run showed it to load by other means."""
    context.program(script)
    return Program(context.project, [script, *also])


def latest_measurements(store: Store, script: str) -> Measurements | None:
    for run in store.runs():
        if run.script == script and run.kind != "benchmark":
            profile = store.load(ProfileRecord, store.run_folder(run.id))
            return Measurements(profile, store.snapshot(run))
    return None
