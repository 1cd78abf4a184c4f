"""Shows a proposed edit, and applies it whole."""

from lsprotocol import types

from profine_ls.errors import ProfineError
from profine_ls.lsp.edits import workspace_edit
from profine_ls.lsp.handlers.request import Request
from profine_ls.lsp.names import SHOW_DIFF
from profine_ls.lsp.results import open_file
from profine_ls.source.edits import unified_diff
from profine_ls.source.writing import write_atomically
from profine_ls.workflows.proposals import Proposal

_PREVIEW = "preview.diff"


async def apply(request: Request, proposal: Proposal) -> None:
    server = request.server
    edit = workspace_edit(
        server.view(request.uri), proposal, server.columns, server.client_capabilities
    )
    params = types.ApplyWorkspaceEditParams(edit, f"Profine: {proposal.title}")
    if not (await server.workspace_apply_edit_async(params)).applied:
        raise ProfineError("The editor did not apply the edit.")


async def show_diff(request: Request, proposal: Proposal) -> None:
    """A diff cannot be applied in part, as the editor's own preview of a refactoring can."""
    server, originals = request.server, proposal.originals
    if server.is_rich_client:
        files = [
            {
                "uri": request.view.identify(path)[0],
                "before": originals[path].text if path in originals else "",
                "after": file.text,
            }
            for path, file in sorted(proposal.edited.items())
        ]
        server.protocol.notify(SHOW_DIFF, {"title": proposal.title, "files": files})
        return
    store = request.context.store
    store.prepare()
    patch = unified_diff(originals, proposal.edited)
    write_atomically(store.folder / _PREVIEW, patch.encode(errors="replace"))
    await open_file(server, store.folder / _PREVIEW)
