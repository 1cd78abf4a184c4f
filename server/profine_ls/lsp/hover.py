"""The hover, which shows a line's costs, why it is slow, and what to do about it."""

from collections.abc import Iterator
from functools import partial

from lsprotocol import types

from profine_ls.editor.inspection import Inspection
from profine_ls.lsp import actions
from profine_ls.lsp.documents import View
from profine_ls.lsp.names import OPEN_LINE, Command, command_link
from profine_ls.lsp.server import Server
from profine_ls.records.base import Location
from profine_ls.report import markdown
from profine_ls.source.notebooks.notebook import is_notebook

_VERBS = {
    "Apply": Command.APPLY_FIX,
    "Preview": Command.PREVIEW_FIX,
    actions.BENCHMARK_FIRST: Command.BENCHMARK_FIX,
}


async def hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    return await ls.inspect(params.text_document.uri, partial(_hover, ls, params.position))


def _hover(
    ls: Server, at: types.Position, view: View, inspection: Inspection
) -> types.Hover | None:
    line = view.line_at(inspection.source, at)
    notes = [markdown.note(note) for note in inspection.notes.get(line, ())]
    profile, hot = inspection.profile, inspection.hot_lines.get(line)
    if profile and line in inspection.stale_costs:
        text = markdown.stale_cost(inspection.stale_costs[line], profile)
    elif profile and hot and hot.in_step is None:
        headline = markdown.cost_outside_the_steps(hot, profile)
        text = "\n\n".join([headline, *notes, *_fixes(ls, view, inspection, line)])
    elif profile and (cost := inspection.line_costs.get(line)):
        awaited = inspection.awaited_by(cost)
        waits_for = _link_to(ls, view, str(awaited), awaited) if awaited else None
        measured = markdown.line_cost(cost, profile, waits_for)
        headline, _, details = measured.partition("\n\n")
        # The editor may cut a long hover short, so the fixes come before the details.
        remedies = [*_fixes(ls, view, inspection, line)] or _llm_help(ls, view, inspection, line)
        text = "\n\n".join([headline, *notes, *remedies, details])
    elif notes:
        text = "\n\n".join(notes)
    else:
        return None
    where = ls.columns.range(inspection.source, inspection.source.line_span(line))
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text), where)


def _fixes(ls: Server, view: View, inspection: Inspection, line: int) -> Iterator[str]:
    for rated in inspection.issues:
        issue = rated.issue
        if rated.no_effect or not actions.is_fixable_at(issue, range(line, line + 1)):
            continue
        title, fix = actions.title_of(issue), actions.identity_of(view, issue)
        if ls.is_rich_client:
            links = (
                markdown.link(verb, command_link(command, fix["uri"], {"fix": fix}))
                for verb, command in _VERBS.items()
                if command is not Command.APPLY_FIX or issue.fix_level == "safe"
            )
            yield f"{markdown.escape(title)}: {' · '.join(links)}"
        else:
            place = Location.at(inspection.source, issue.span.start.line)
            yield f"Fix: {_link_to(ls, view, title, place)}"


def _llm_help(ls: Server, view: View, inspection: Inspection, line: int) -> list[str]:
    if not (ls.is_rich_client and actions.is_worth_an_llm(inspection, line)):
        return []
    uri = view.identify(view.path)[0]
    links = (
        markdown.link(title, command_link(command, uri, {"line": line}))
        for title, command in actions.LLM_HELP.items()
    )
    return [" · ".join(links)]


def _link_to(ls: Server, view: View, label: str, place: Location) -> str:
    uri = view.identify(place.file)[0]
    if ls.is_rich_client:
        return markdown.link(label, command_link(OPEN_LINE, uri, place.line))
    return markdown.link(label, uri if is_notebook(place.file) else f"{uri}#L{place.line}")
