"""Code lenses to profile or optimize a training loop, see its last result or profile a module."""

from functools import partial

from lsprotocol import types

from profine_ls.editor.inspection import Inspection
from profine_ls.lsp.documents import View
from profine_ls.lsp.names import Command
from profine_ls.lsp.server import Server
from profine_ls.report.run_comparison import result_in_brief
from profine_ls.store.history import last_run


async def code_lenses(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    uri = params.text_document.uri
    return await ls.inspect(uri, partial(_lenses, ls, uri)) or []


def _lenses(ls: Server, uri: str, view: View, inspection: Inspection) -> list[types.CodeLens]:
    def lens(line: int, title: str, command: Command, *options: object) -> types.CodeLens:
        where = ls.columns.range(inspection.source, inspection.source.line_span(line))
        return types.CodeLens(where, types.Command(title, command.value, arguments=[uri, *options]))

    lenses, shown = [], view.own_lines(inspection.source)
    if (line := inspection.launch_line) is not None and line in shown:
        lenses += [lens(line, "Profile", Command.PROFILE), lens(line, "Optimize", Command.OPTIMIZE)]
        if last := last_run(view.context.store, view.path):
            kind = "trace" if last.run.kind == "import" else last.run.kind
            title = f"Last {kind}: {result_in_brief(last.result)}"
            lenses.append(lens(line, title, Command.OPEN_REPORT, {"runs": [last.run.id]}))
    return lenses + [
        lens(node.lineno, f"Profile {node.name}", Command.PROFILE_MODULE, {"name": node.name})
        for node in inspection.module_classes
        if node.lineno in shown
    ]
