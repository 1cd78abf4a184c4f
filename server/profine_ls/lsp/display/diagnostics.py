"""Findings and hot lines as diagnostics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from lsprotocol import types

from profine_ls.attribution.bottlenecks import explain
from profine_ls.comparison.speed.verdict import NOTICEABLE
from profine_ls.editor.inspection import Inspection, RatedIssue
from profine_ls.lsp.positions import Columns
from profine_ls.report import sentences
from profine_ls.report.reasons import message_of, sentence
from profine_ls.rules.registry import built_in_rule
from profine_ls.settings.tables import RULES_PAGE
from profine_ls.source.edits import unchanged_lines
from profine_ls.source.text import SourceFile, Span

SOURCE = "profine"
_HOT_SHARE = 0.1


@dataclass(frozen=True)
class Note:
    span: Span
    code: str
    message: str
    severity: types.DiagnosticSeverity
    link: str | None = None

    def to_diagnostic(self, source: SourceFile, columns: Columns) -> types.Diagnostic:
        where = columns.range(source, self.span)
        link = types.CodeDescription(self.link) if self.link else None
        return types.Diagnostic(where, self.message, self.severity, self.code, link, SOURCE)


def issue_note(rated: RatedIssue) -> Note:
    issue, cost = rated.issue, rated.cost
    message, severity = message_of(issue), types.DiagnosticSeverity.Warning
    if issue.level != "warning":
        severity = types.DiagnosticSeverity.Information
    if rated.no_effect:
        message += f" No effect here: {sentence(rated.no_effect)}."
    elif cost is not None and cost.whole_step:
        message += f" Measured: it acts on {sentences.cost(cost.ms, cost.share)}."
    elif cost is not None and cost.ms > 0:
        message += f" Measured: {sentences.cost(cost.ms, cost.share)}."
    elif cost is not None:
        message += " It did not show up in the profiled steps."
    if rated.no_effect or (cost is not None and cost.share < NOTICEABLE):
        severity = types.DiagnosticSeverity.Hint
    link = _page_of(issue.rule) if built_in_rule(issue.rule) else None
    return Note(issue.span, issue.rule, message, severity, link)


@cache
def _page_of(rule: str) -> str:
    """An editor opens the page as text, so it follows a line's number and not a heading."""
    lines = enumerate(RULES_PAGE.read_text("utf-8").splitlines(), 1)
    number = next((number for number, line in lines if line == f"### {rule}"), 1)
    return f"{RULES_PAGE.as_uri()}#L{number}"


def hot_line_notes(inspection: Inspection) -> Iterator[Note]:
    """Costly lines that no finding already explains."""
    source = inspection.source
    explained = {
        line
        for rated in inspection.issues
        for line in range(rated.issue.span.start.line, rated.issue.span.end.line + 1)
        if not rated.no_effect and rated.issue.cost_lines
    }
    for line, cost in inspection.line_costs.items():
        if cost.share >= _HOT_SHARE and line not in explained:
            message = f"Measured: {sentences.cost(cost.cost_ms, cost.share)}. {explain(cost)}"
            severity = types.DiagnosticSeverity.Information
            yield Note(source.line_span(line), "hot_line", message, severity)


def carried_over(notes: list[Note], before: SourceFile, after: SourceFile) -> Iterator[Note]:
    """While the code does not parse, findings stay on the lines that were not touched."""
    moved = unchanged_lines(before, after)
    for note in notes:
        start, end = note.span
        if all(line in moved for line in range(start.line, end.line + 1)):
            span = Span(start._replace(line=moved[start.line]), end._replace(line=moved[end.line]))
            yield replace(note, span=span)
