"""Findings and hot lines as diagnostics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from lsprotocol import types

from profine_ls.comparison.speed.verdict import NOTICEABLE
from profine_ls.editor.inspection import Inspection, RatedIssue
from profine_ls.lsp.positions import Columns
from profine_ls.report import sentences
from profine_ls.report.reasons import message_of, sentence
from profine_ls.rules.hint import HINT, Hint
from profine_ls.rules.registry import is_built_in
from profine_ls.settings.tables import RULES_PAGE
from profine_ls.source.moves import same_lines
from profine_ls.source.text import SourceFile, Span

SOURCE = "profine"
_HOT_SHARE = 0.1


@dataclass(frozen=True)
class Remark:
    span: Span
    code: str
    message: str
    severity: types.DiagnosticSeverity
    link: str | None = None

    def to_diagnostic(self, source: SourceFile, columns: Columns) -> types.Diagnostic:
        where = columns.range(source, self.span)
        link = types.CodeDescription(self.link) if self.link else None
        return types.Diagnostic(where, self.message, self.severity, self.code, link, SOURCE)


def issue_remark(rated: RatedIssue, has_hover: bool = False) -> Remark:
    """Describe a finding. If a hover puts the line's cost beside it, it is not said twice."""
    issue, cost = rated.issue, rated.cost
    message, severity = message_of(issue), types.DiagnosticSeverity.Warning
    if issue.entry.level != "warning":
        severity = types.DiagnosticSeverity.Information
    if rated.no_effect:
        message += f" No effect here: {sentence(rated.no_effect)}."
    elif has_hover and rated.is_shown:
        pass
    elif cost is not None and cost.whole_step:
        message += f" Measured: it acts on {sentences.cost(cost.ms, cost.run_share, cost.whole)}."
    elif cost is not None and (cost.ms or cost.run_share):
        message += f" Measured: {sentences.measured_cost(cost.ms, cost.run_share, cost.whole)}."
    elif cost is not None:
        message += " It did not show up in the profiled steps."
    if rated.no_effect or (cost is not None and not cost.is_noticeable(NOTICEABLE)):
        severity = types.DiagnosticSeverity.Hint
    link = _page_of(issue.rule) if is_built_in(issue.rule, issue.entry) else None
    return Remark(issue.span, issue.rule, message, severity, link)


def hint_remark(hint: Hint) -> Remark:
    span = hint.module.source.line_span(hint.node.lineno)
    return Remark(span, HINT, hint.message, types.DiagnosticSeverity.Information)


@cache
def _page_of(rule: str) -> str:
    """Link to a rule's docs by line number, since an editor opens the page as plain text."""
    lines = enumerate(RULES_PAGE.read_text("utf-8").splitlines(), 1)
    number = next((number for number, line in lines if line == f"### {rule}"), 1)
    return f"{RULES_PAGE.as_uri()}#L{number}"


def hot_line_remarks(inspection: Inspection) -> Iterator[Remark]:
    """Yield a remark for each costly line that no finding already explains."""
    source = inspection.source
    explained = {
        line
        for rated in inspection.issues
        for line in range(rated.issue.span.start.line, rated.issue.span.end.line + 1)
        if not rated.no_effect and rated.issue.cost_lines
    }
    for line, hot in inspection.hot_lines.items():
        share = max(hot.share, hot.in_step.share if hot.in_step else 0.0)
        if inspection.profile and share >= _HOT_SHARE and line not in explained:
            whole = f"{sentences.percent(hot.share)} of the {inspection.profile.whole}"
            message = f"Measured: {hot.cost}, {whole}. {hot.why}"
            severity = types.DiagnosticSeverity.Information
            yield Remark(source.line_span(line), "hot_line", message, severity)


def carried_over(remarks: list[Remark], before: SourceFile, after: SourceFile) -> Iterator[Remark]:
    """Yield the remarks whose lines an edit left untouched, moved to their new lines."""
    moved = same_lines(before, after)
    for remark in remarks:
        start, end = remark.span
        if all(line in moved for line in range(start.line, end.line + 1)):
            span = Span(start._replace(line=moved[start.line]), end._replace(line=moved[end.line]))
            yield replace(remark, span=span)
