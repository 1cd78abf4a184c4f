"""Profile, Optimize and the last result, above the training loop."""

from functools import partial

from lsprotocol import types

from profine_ls.lsp.documents import View
from profine_ls.lsp.names import Command
from profine_ls.lsp.server import Server
from profine_ls.report.run_comparison import result_in_brief
from profine_ls.workflows.history import last_run
from profine_ls.workflows.inspection import Inspection


async def code_lenses(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    uri = params.text_document.uri
    return await ls.inspect(uri, partial(_lenses, ls, uri)) or []


def _lenses(ls: Server, uri: str, view: View, inspection: Inspection) -> list[types.CodeLens]:
    if (line := inspection.launch_line) is None:
        return []
    commands = {"Profile": Command.PROFILE, "Optimize": Command.OPTIMIZE}
    if last := last_run(view.context.store, view.path):
        kind = "trace" if last.run.kind == "import" else last.run.kind
        commands[f"Last {kind}: {result_in_brief(last.result)}"] = Command.OPEN_REPORT
    where = ls.columns.range(inspection.source, inspection.source.line_span(line))
    return [
        types.CodeLens(where, types.Command(title, command.value, arguments=[uri]))
        for title, command in commands.items()
    ]
