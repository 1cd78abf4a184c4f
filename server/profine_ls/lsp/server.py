"""The server's state, and the threads that keep it responsive."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from profine_ls.errors import ProfineError
from profine_ls.lsp import diagnostics
from profine_ls.lsp.diagnostics import Note
from profine_ls.lsp.documents import View, location_of, view_of
from profine_ls.lsp.positions import Columns
from profine_ls.source.text import SourceFile
from profine_ls.workflows.inspection import Inspection, Inspector

T = TypeVar("T")

_log = logging.getLogger(__name__)
_TYPING_PAUSE_S = 0.15


class Server(LanguageServer):
    def __init__(self, protocol: type[LanguageServerProtocol]) -> None:
        super().__init__(
            "profine",
            version("profine-ls"),
            # pygls splits lines at form feeds, so incremental changes would corrupt its copy.
            text_document_sync_kind=types.TextDocumentSyncKind.Full,
            protocol_cls=protocol,
        )
        self.initial_settings: dict[str, Any] = {}
        self.is_running = False
        self._inspector = Inspector()
        self._analyst = ThreadPoolExecutor(max_workers=1, thread_name_prefix="analysis")
        self._refresh: asyncio.Task[None] | None = None
        self._background: set[asyncio.Task[None]] = set()
        self._last_findings: dict[str, tuple[SourceFile, list[Note]]] = {}
        self._last_problem: dict[str, str] = {}

    @property
    def columns(self) -> Columns:
        return Columns(self.workspace.position_encoding)

    def view(self, uri: str) -> View:
        return view_of(self.workspace, uri)

    async def analyse(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._analyst, work)

    async def inspect(self, uri: str) -> tuple[View, Inspection] | None:
        """None for a file that cannot be analysed. A broken setting is reported once."""
        if location_of(uri) is None:
            return None
        try:
            view = self.view(uri)
            found = await self.analyse(
                lambda: self._inspector.inspect(view.context, view.path, view.open_files)
            )
        except ProfineError as error:
            if str(error) not in self._last_problem.values():
                self.say(str(error), types.MessageType.Warning)
            self._last_problem[uri] = str(error)
            return None
        self._last_problem.pop(uri, None)
        return view, found

    def reload(self, first: str | None = None) -> None:
        """For when files may have changed on the disk."""
        self._analyst.submit(self._inspector.forget)
        self.refresh_soon(first)

    def refresh_soon(self, first: str | None = None) -> None:
        """An edit can change the findings of any open file, so all are checked again."""
        if self._refresh is not None:
            self._refresh.cancel()
        self._refresh = asyncio.ensure_future(self._refresh_all(first))

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.ensure_future(work)
        self._background.add(task)  # the event loop keeps only weak references
        task.add_done_callback(self._background.discard)

    def forget(self, uri: str) -> None:
        self._last_findings.pop(uri, None)
        self._last_problem.pop(uri, None)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def say(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, as_plain_text(message)))

    def log(self, message: str) -> None:
        self.window_log_message(types.LogMessageParams(types.MessageType.Log, message))

    async def _refresh_all(self, first: str | None) -> None:
        if first in self._last_findings:
            await asyncio.sleep(_TYPING_PAUSE_S)
        uris = [document.uri for document in self.workspace.text_documents.values()]
        for uri in sorted(uris, key=lambda uri: uri != first):
            try:
                await self._publish(uri)
            except Exception:  # one file's fault must not stop the others
                _log.exception("Could not analyse %s", uri)

    async def _publish(self, uri: str) -> None:
        if (inspected := await self.inspect(uri)) is None:
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
            return
        view, inspection = inspected
        source = inspection.source
        if inspection.parses:
            notes = [diagnostics.issue_note(rated) for rated in inspection.issues]
            self._last_findings[uri] = (source, notes)
        else:
            before, earlier = self._last_findings.get(uri, (source, []))
            notes = list(diagnostics.carried_over(earlier, before, source))
        taken = {note.span.start.line for note in notes if not inspection.parses}
        hot = [n for n in diagnostics.hot_line_notes(inspection) if n.span.start.line not in taken]
        published = [note.to_diagnostic(source, self.columns) for note in (*notes, *hot)]
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, published, view.identify(view.path)[1])
        )


def as_plain_text(message: str) -> str:
    """VS Code turns `[label](target)` in a notification into a link, even to a command."""
    return message.replace("](", "]\u200b(")
