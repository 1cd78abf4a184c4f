"""Quick fixes, the alternatives that are offered on request, and fix-all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lsprotocol import types

from profine_ls.lsp.diagnostics import issue_note
from profine_ls.lsp.documents import View
from profine_ls.lsp.positions import Columns
from profine_ls.reading.program import Program
from profine_ls.records.base import EditClass
from profine_ls.report.sentences import counted
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.rules.fixing import apply_fixes, fix_all
from profine_ls.source.project import Files
from profine_ls.workflows.inspection import Inspection

FIX_ALL = "source.fixAll.profine"
KINDS: list[str] = [types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite, FIX_ALL]


@dataclass
class Offer:
    action: types.CodeAction  # without its edit, which is slow to compute
    program: Program
    issues: list[Issue]

    def edit(self) -> Files:
        if len(self.issues) == 1:
            return apply_fixes(self.issues)
        fixed = fix_all(self.program, self.issues, dict.fromkeys(i.rule for i in self.issues))
        for error in fixed.errors:
            raise error
        return fixed.files

    def originals(self, edited: Files) -> Files:
        modules = self.program.modules
        return {path: modules[path].source for path in edited if path in modules}


def is_wanted(offer: Offer, only: Sequence[str] | None) -> bool:
    kind = offer.action.kind or ""
    kind = getattr(kind, "value", kind)
    if not only:
        return kind != FIX_ALL
    return any(f"{kind}.".startswith(f"{getattr(wanted, 'value', wanted)}.") for wanted in only)


def offers(view: View, inspection: Inspection, lines: range, columns: Columns) -> Iterator[Offer]:
    yield from _quick_fixes(view, inspection, lines, columns)
    yield from _alternatives(view, inspection, lines)
    fixable = (rated.issue for rated in inspection.issues if rated.issue.fixable)
    if exact := [issue for issue in fixable if issue.entry.edit_class is EditClass.EXACT]:
        data = {**_identity(view, exact[0]), "rule": None}
        action = types.CodeAction("Apply Profine's exact fixes", FIX_ALL, data=data)
        yield Offer(action, inspection.program, exact)


def _quick_fixes(
    view: View, inspection: Inspection, lines: range, columns: Columns
) -> Iterator[Offer]:
    program, kind = inspection.program, types.CodeActionKind.QuickFix
    widened = set()
    for rated in inspection.issues:
        issue = rated.issue
        if not _is_fixable_at(issue, lines):
            continue
        data = _identity(view, issue)
        diagnostics = [issue_note(rated).to_diagnostic(inspection.source, columns)]
        single = types.CodeAction(
            _title(issue), kind, diagnostics, is_preferred=issue.level == "warning", data=data
        )
        yield Offer(single, program, [issue])

        if issue.rule not in widened:
            widened.add(issue.rule)
            found = find_issues(program, {issue.rule: issue.entry}, None, view.context.requested)
            everywhere = [other for other in found if other.fixable]
            if len(everywhere) > 1:
                files = counted(len({other.path for other in everywhere}), "file")
                title = f"{_title(issue)} (all {len(everywhere)} places, in {files})"
                action = types.CodeAction(title, kind, diagnostics, data={**data, "all": True})
                yield Offer(action, program, everywhere)


def _alternatives(view: View, inspection: Inspection, lines: range) -> Iterator[Offer]:
    shown = {(rated.issue.rule, rated.issue.span) for rated in inspection.issues}
    catalog = view.context.catalog
    for issue in find_issues(inspection.program, catalog, [view.path], requested=catalog):
        if (issue.rule, issue.span) not in shown and _is_fixable_at(issue, lines):
            kind = types.CodeActionKind.RefactorRewrite
            action = types.CodeAction(_title(issue), kind, data=_identity(view, issue))
            yield Offer(action, inspection.program, [issue])


def _title(issue: Issue) -> str:
    changes_training = issue.entry.edit_class is EditClass.CHANGES_TRAINING
    return issue.entry.title + " (changes the training)" * changes_training


def _is_fixable_at(issue: Issue, lines: range) -> bool:
    own = {line for path, line in issue.cost_lines if path == issue.path}
    own.update(range(issue.span.start.line, issue.span.end.line + 1))
    return issue.fixable and not own.isdisjoint(lines)


def _identity(view: View, issue: Issue) -> dict[str, Any]:
    uri, version = view.identify(view.path)
    return {"uri": uri, "version": version, "rule": issue.rule, "start": list(issue.span.start)}
