"""Quick fixes, the alternatives that are offered on request, and fix-all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lsprotocol import types

from profine_ls.editor.inspection import Inspection
from profine_ls.edits import proposals
from profine_ls.edits.proposals import Proposal
from profine_ls.errors import ProfineError
from profine_ls.lsp.display.diagnostics import issue_remark
from profine_ls.lsp.documents import View
from profine_ls.lsp.edits import workspace_edit
from profine_ls.lsp.names import Command
from profine_ls.lsp.positions import Columns
from profine_ls.lsp.server import Server
from profine_ls.records.base import EditClass
from profine_ls.report.sentences import counted
from profine_ls.rules.engine import Issue

FIX_ALL = "source.fixAll.profine"
_QUICK_FIX, _REWRITE = types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite
KINDS: list[str] = [_QUICK_FIX, _REWRITE, FIX_ALL]
BENCHMARK_FIRST = "Benchmark, then apply"

LLM_HELP = {
    "Explain this bottleneck": Command.EXPLAIN,
    "Rewrite with AI and benchmark": Command.REWRITE,
}

_WORTH_AN_LLM = 0.05  # This is a share of the step.
_CHANGED = "The code changed after this fix was offered. Ask for it again."


@dataclass
class Offer:
    action: types.CodeAction  # It lacks its edit, which is slow to compute.
    propose: Callable[[], Proposal]
    is_fix: bool = True  # Only a fix gets a preview and a benchmark.
    is_safe: bool = True  # An unsafe fix is offered only through those two.
    needs_proof: bool = False


async def code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, only = params.text_document.uri, params.context.only

    def ask(view: View, inspection: Inspection) -> tuple[list[Offer], list[types.CodeAction]]:
        source, selection = inspection.source, params.range
        lines = range(
            view.line_at(source, selection.start), view.line_at(source, selection.end) + 1
        )
        others = [*_profiling(uri, lines, inspection), *_llm_help(uri, lines.start, inspection)]
        return _offers(lines, ls.columns, view, inspection), others

    found, helps = await ls.inspect(uri, ask) or ([], [])
    offers = [offer for offer in found if _is_wanted(offer.action, only)]
    documents = ls.client_capabilities.text_document
    support = documents and documents.code_action and documents.code_action.resolve_support
    shown: list[types.CodeAction] = []
    for offer in offers:
        # Alternatives are many, so they get all their actions only in the menu of refactorings.
        is_whole = bool(only) or offer.action.kind == _QUICK_FIX
        if not offer.is_safe:
            preview, benchmark = _companions(uri, offer.action)
            shown += [preview, benchmark] if is_whole or offer.needs_proof else [preview]
            continue
        try:
            if not (support and "edit" in support.properties):
                offer.action.edit = _edit(ls, uri, await ls.analyse(offer.propose))
        except ProfineError as error:
            ls.log(str(error))
            continue
        shown.append(offer.action)
        if offer.is_fix and is_whole:
            shown += _companions(uri, offer.action)
    return shown + [action for action in helps if _is_wanted(action, only)]


async def resolve_action(ls: Server, action: types.CodeAction) -> types.CodeAction:
    if action.command is None:
        try:
            proposal = await proposal_for(ls, action.data)
            action.edit = _edit(ls, action.data["uri"], proposal)  # type: ignore[index]
        except ProfineError as error:
            ls.say(str(error), types.MessageType.Warning)
    return action


async def proposal_for(ls: Server, identity: object) -> Proposal:
    """Return the edit that an action's `data` names, or raise if the file has changed since."""
    match identity:
        case {"uri": str(uri), "start": [int(line), _]}:
            offers = await ls.inspect(uri, partial(_offers, range(line, line + 1), ls.columns))
            for offer in offers or ():
                if offer.action.data == identity:
                    return await ls.analyse(offer.propose)
    raise ProfineError(_CHANGED)


def title_of(issue: Issue) -> str:
    changes_training = issue.entry.edit_class is EditClass.CHANGES_TRAINING
    return f"{issue.entry.title} (changes the training)" if changes_training else issue.entry.title


def identity_of(view: View, issue: Issue) -> dict[str, Any]:
    uri, version = view.identify(view.path)
    return {"uri": uri, "version": version, "rule": issue.rule, "start": list(issue.span.start)}


def is_fixable_at(issue: Issue, lines: range) -> bool:
    own = {line for path, line in issue.cost_lines if path == issue.path}
    return issue.fixable and (_is_at(issue, lines) or not own.isdisjoint(lines))


def is_worth_an_llm(inspection: Inspection, line: int) -> bool:
    return line in inspection.line_costs and inspection.line_costs[line].share >= _WORTH_AN_LLM


def _llm_help(uri: str, line: int, inspection: Inspection) -> list[types.CodeAction]:
    commands = [
        types.Command(title, name.value, arguments=[uri, {"line": line}])
        for title, name in LLM_HELP.items()
        if is_worth_an_llm(inspection, line)
    ]
    return [types.CodeAction(command.title, _QUICK_FIX, command=command) for command in commands]


def _profiling(uri: str, lines: range, inspection: Inspection) -> Iterator[types.CodeAction]:
    if inspection.hint and inspection.hint.node.lineno in lines:
        command = types.Command("Profile this script", Command.PROFILE.value, arguments=[uri])
        yield types.CodeAction(command.title, _QUICK_FIX, command=command)


def _edit(ls: Server, uri: str, proposal: Proposal) -> types.WorkspaceEdit:
    try:
        return workspace_edit(ls.view(uri), proposal, ls.columns, ls.client_capabilities)
    except ProfineError:
        ls.reload()  # A file may have changed on disk without a notification.
        raise


def _is_wanted(action: types.CodeAction, only: Sequence[str] | None) -> bool:
    kind = getattr(action.kind, "value", action.kind)
    if not only:
        return kind != FIX_ALL
    return any(f"{kind}.".startswith(f"{getattr(wanted, 'value', wanted)}.") for wanted in only)


def _companions(uri: str, fix: types.CodeAction) -> Iterator[types.CodeAction]:
    for verb, name in (("Preview", Command.PREVIEW_FIX), (BENCHMARK_FIRST, Command.BENCHMARK_FIX)):
        title = f"{verb}: {fix.title}"
        command = types.Command(title, name.value, arguments=[uri, {"fix": fix.data}])
        yield types.CodeAction(title, fix.kind, fix.diagnostics, command=command)


def _offers(lines: range, columns: Columns, view: View, inspection: Inspection) -> list[Offer]:
    def fixing(action: types.CodeAction, issues: list[Issue], is_fix: bool = True) -> Offer:
        propose = partial(proposals.fixing, action.title, issues[0].program, issues)
        levels = {issue.fix_level for issue in issues}
        return Offer(action, propose, is_fix, levels == {"safe"}, "needs_proof" in levels)

    offers, ignores, widened = [], [], set()
    for rated in inspection.issues:
        issue, data = rated.issue, identity_of(view, rated.issue)
        marks = [issue_remark(rated).to_diagnostic(inspection.source, columns)]
        if _is_at(issue, lines):
            title = f"Ignore {issue.rule} on this line"
            action = types.CodeAction(title, _QUICK_FIX, marks, data={**data, "ignore": True})
            ignores.append(Offer(action, partial(proposals.ignoring, title, issue), is_fix=False))
        if not is_fixable_at(issue, lines):
            continue
        action = types.CodeAction(title_of(issue), _QUICK_FIX, marks, data=data)
        action.is_preferred = issue.entry.level == "warning"
        offers.append(fixing(action, [issue]))
        if issue.rule not in widened and len(others := inspection.fixable_everywhere(issue)) > 1:
            widened.add(issue.rule)
            files = counted(len({other.path for other in others}), "file")
            title = f"{title_of(issue)} (all {len(others)} places, in {files})"
            action = types.CodeAction(title, _QUICK_FIX, marks, data={**data, "all": True})
            offers.append(fixing(action, others))
    offers += ignores
    for issue in inspection.alternatives:
        if is_fixable_at(issue, lines):
            action = types.CodeAction(title_of(issue), _REWRITE, data=identity_of(view, issue))
            offers.append(fixing(action, [issue]))
    safe = [rated.issue for rated in inspection.issues if rated.issue.fix_level == "safe"]
    # On saving a notebook, an editor asks each cell at once, and each edit fits only the old text.
    if safe and safe[0].span.start.line in view.own_lines(inspection.source):
        data = {**identity_of(view, safe[0]), "rule": None}
        action = types.CodeAction("Apply Profine's safe fixes", FIX_ALL, data=data)
        offers.append(fixing(action, safe, is_fix=False))
    return offers


def _is_at(issue: Issue, lines: range) -> bool:
    return issue.span.start.line < lines.stop and lines.start <= issue.span.end.line
