"""Groups findings by rule, and ranks them by what they could save."""

from profine_ls.analysis.python.program import Program
from profine_ls.context import Context
from profine_ls.records.analysis import Suggestion
from profine_ls.records.profile import MIN_HOT_SHARE
from profine_ls.report.reasons import entry_of, sentence
from profine_ls.rules.engine import find_issues
from profine_ls.settings.tables import Optimization
from profine_ls.store.measurements import Cost, Measurements

_SWITCH_YIELD = 0.1


def suggestions_for(
    context: Context, script: str, measurements: Measurements | None
) -> list[Suggestion]:
    """Return one suggestion for each rule that fires, the costliest lines first."""
    program = program_with_profile(context, script, measurements)
    issues = find_issues(program, context.catalog, requested=context.catalog)
    suggestions = []
    for rule, entry in context.catalog.items():
        if not (own := [issue for issue in issues if issue.rule == rule]):
            continue
        fixable = [issue for issue in own if issue.fixable]
        cost = measurements.cost_of(fixable or own, program.sources) if measurements else None
        no_effect = measurements.why_no_effect(rule, entry) if measurements else None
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
                run_share=cost.run_share if cost else None,
                outside_share=cost.outside_share if cost else 0.0,
                no_effect=sentence(no_effect) if no_effect else None,
                no_effect_cause=no_effect,
                findings=[entry_of(issue) for issue in own],
                level=entry.level,
                whole_step=bool(cost and cost.whole_step),
                is_small=_is_small(entry, cost),
                changes_arguments=any(issue.arguments is not None for issue in own),
                setup_s=sum(issue.finding.setup_s for issue in fixable),
                always_listed=entry.is_main,
            )
        )
    ranked = enumerate(sorted(suggestions, key=_rank), 1)
    return [found.model_copy(update={"rank": rank}) for rank, found in ranked]


def program_with_profile(context: Context, script: str, measured: Measurements | None) -> Program:
    """Return the program, with the files that a run loaded by other means than imports."""
    written = context.program(script)
    return measured.program(context.project, written.modules) if measured else written


def _is_small(entry: Optimization, cost: Cost | None) -> bool:
    """Return whether the cost is too small to matter. A saving of memory never is."""
    return (
        cost is not None and not cost.is_noticeable(MIN_HOT_SHARE) and "memory" not in entry.goals
    )


def _rank(found: Suggestion) -> tuple[bool, bool, bool, float]:
    """Return the sort key. A switch saves only a part of its time, but a line may save all."""
    expected = (found.run_share or 0.0) * (_SWITCH_YIELD if found.whole_step else 1)
    is_optional = found.level == "on_request"
    return (
        found.no_effect is not None,
        is_optional,
        found.share is None and found.level != "warning",
        -expected,
    )
