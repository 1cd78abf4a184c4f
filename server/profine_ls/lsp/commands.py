"""Dispatches `workspace/executeCommand`. Each command takes a file's URI and optional settings."""

import asyncio
import importlib
from collections.abc import Iterator
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.protocol.json_rpc import RPCMessage

from profine_ls.lsp.names import Command
from profine_ls.lsp.notebooks import make_changes_whole
from profine_ls.lsp.server import Server


def register(server: Server) -> None:
    for name in Command:
        server.command(name.value)(lambda: None)  # This only lists it in the capabilities.


class CommandProtocol(LanguageServerProtocol):
    """This replaces pygls's dispatch, which hides the progress token and cannot cancel."""

    _server: Server

    def handle_message(self, message: RPCMessage) -> None:
        super().handle_message(message)
        # pygls keeps each notification's finished future for good: 4 kB for every keystroke.
        for key in [key for key, future in self._request_futures.items() if future.done()]:
            del self._request_futures[key]

    @lsp_method(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def lsp_notebook_document__did_change(
        self, params: types.DidChangeNotebookDocumentParams
    ) -> Iterator[Any]:
        make_changes_whole(self.workspace, params, self._server.columns)
        yield from super().lsp_notebook_document__did_change(params)

    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(  # type: ignore[override]
        self, params: types.ExecuteCommandParams
    ) -> Any:
        match [*(params.arguments or []), {}][:2]:
            case [str(uri), dict(options)] if params.command in list(Command):
                # The stages are slow to import, and the first diagnostic should not wait for them.
                await asyncio.to_thread(importlib.import_module, f"{__package__}.handlers.dispatch")
                from profine_ls.lsp.handlers.dispatch import execute

                command = Command(params.command)
                return await execute(self._server, command, uri, options, params.work_done_token)
        raise JsonRpcInvalidParams(f"Expected one of {', '.join(Command)}, with a file's URI.")
