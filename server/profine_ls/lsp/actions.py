"""Quick fixes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lsprotocol import types

from profine_ls.lsp.diagnostics import issue_note
from profine_ls.lsp.documents import View
from profine_ls.lsp.positions import Columns
from profine_ls.report.sentences import counted
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.workflows.inspection import Inspection


class Offer(NamedTuple):
    action: types.CodeAction  # without its edit, which is slow to compute
    issues: list[Issue]


def offers(view: View, inspection: Inspection, lines: range, columns: Columns) -> Iterator[Offer]:
    uri, version = view.identify(view.path)
    widened = set()
    for rated in inspection.issues:
        issue = rated.issue
        own = {line for path, line in issue.cost_lines if path == view.path}
        own.update(range(issue.span.start.line, issue.span.end.line + 1))
        if not issue.fixable or own.isdisjoint(lines):
            continue
        data: dict[str, Any] = {"uri": uri, "version": version, "rule": issue.rule}
        data["start"] = list(issue.span.start)
        diagnostics = [issue_note(rated).to_diagnostic(inspection.source, columns)]
        kind = types.CodeActionKind.QuickFix
        single = types.CodeAction(
            issue.entry.title, kind, diagnostics, is_preferred=True, data=data
        )
        yield Offer(single, [issue])

        if issue.rule not in widened:
            widened.add(issue.rule)
            found = find_issues(inspection.program, {issue.rule: issue.entry})
            everywhere = [other for other in found if other.fixable]
            if len(everywhere) > 1:
                files = counted(len({other.path for other in everywhere}), "file")
                title = f"{issue.entry.title} (all {len(everywhere)} places, in {files})"
                action = types.CodeAction(title, kind, diagnostics, data={**data, "all": True})
                yield Offer(action, everywhere)
