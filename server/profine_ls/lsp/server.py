"""The server's state, and the threads that keep it responsive."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from profine_ls.editor.inspection import Inspection, Inspector
from profine_ls.errors import ProfineError
from profine_ls.lsp import notebooks
from profine_ls.lsp.display.marks import Marker, Marks
from profine_ls.lsp.documents import View, file_uri, location_of, open_uris, view_of
from profine_ls.lsp.names import EXECUTE, HEAT
from profine_ls.lsp.positions import Columns
from profine_ls.standby import Standby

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
            notebook_document_sync=notebooks.SYNC,
            protocol_cls=protocol,
        )
        self.initial_settings: dict[str, Any] = {}
        self.is_trusted = True
        self.is_rich_client = False
        self.is_running = False
        self.standby = Standby()
        self._inspector = Inspector()
        self._analyst = ThreadPoolExecutor(max_workers=1, thread_name_prefix="analysis")
        self._refresh: asyncio.Task[None] | None = None
        self._background: set[asyncio.Task[None]] = set()
        self._marks = Marker()
        self._marked: set[str] = set()
        self._last_problem: dict[str, str] = {}

    @property
    def columns(self) -> Columns:
        return Columns(self.workspace.position_encoding)

    def view(self, uri: str) -> View:
        return view_of(self.workspace, uri)

    async def analyse(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._analyst, work)

    async def inspect(self, uri: str, ask: Callable[[View, Inspection], T]) -> T | None:
        """Answer `ask` on the analysis thread, or warn once and return None if analysis fails."""
        if location_of(file_uri(self.workspace, uri)) is None:
            return None
        try:
            view = self.view(uri)
            answer = await self.analyse(
                lambda: ask(view, self._inspector.inspect(view.context, view.path))
            )
        except ProfineError as error:
            if str(error) not in self._last_problem.values():
                self.say(str(error), types.MessageType.Warning)
            self._last_problem[uri] = str(error)
            return None
        self._last_problem.pop(uri, None)
        return answer

    def require_trust(self) -> None:
        if not self.is_trusted:
            raise ProfineError("Profine runs nothing in a workspace that you have not trusted.")

    def ask_client_to(self, command: str, uri: str, options: Mapping[str, object]) -> bool:
        """Have a rich client run a command with its own settings, and return whether it is one."""
        if self.is_rich_client:
            self.protocol.notify(EXECUTE, {"command": str(command), "arguments": [uri, options]})
        return self.is_rich_client

    def mark_failure(self, view: View, error: ProfineError, code: str) -> None:
        if failure := self._marks.note_failure(view, error, code):
            diagnostic = failure.remark.to_diagnostic(failure.source, self.columns)
            self._send(failure.uri, Marks([diagnostic]))
            self.refresh_soon()

    def clear_failure(self) -> None:
        if (failure := self._marks.failure) is not None:
            self._marks.failure = None
            self._send(failure.uri, Marks())
            self.refresh_soon()

    def results_changed(self) -> None:
        self.reload()
        if (support := self.client_capabilities.workspace) is None:
            return
        if support.code_lens and support.code_lens.refresh_support:
            self.workspace_code_lens_refresh(None)
        if support.inlay_hint and support.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def reload(self, first: str | None = None) -> None:
        """Analyse the open files afresh, since files may have changed on disk."""
        self._analyst.submit(self._inspector.forget)
        self.refresh_soon(first)

    def refresh_soon(self, first: str | None = None) -> None:
        """Check all open files again, since an edit to one can change the findings of any."""
        if self._refresh is not None:
            self._refresh.cancel()
        self._refresh = asyncio.ensure_future(self._refresh_all(first))

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.ensure_future(work)
        self._background.add(task)  # The event loop keeps only weak references.
        task.add_done_callback(self._background.discard)

    def forget(self, uri: str) -> None:
        self._analyst.submit(self._marks.forget, uri)
        self._last_problem.pop(uri, None)
        self._send(uri, Marks())

    def say(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, as_plain_text(message)))

    def log(self, message: str) -> None:
        self.window_log_message(types.LogMessageParams(types.MessageType.Log, message))

    async def _refresh_all(self, first: str | None) -> None:
        if self._marks.knows(first):
            await asyncio.sleep(_TYPING_PAUSE_S)
        for uri in sorted(open_uris(self.workspace), key=lambda uri: uri != first):
            try:
                await self._publish(uri)
            except Exception:  # One file's failure must not stop the others.
                _log.exception("Could not analyse %s", uri)

    async def _publish(self, uri: str) -> None:
        marks = await self.inspect(
            uri, partial(self._marks.of, uri, self.columns, self.is_rich_client)
        )
        for document in self.workspace.text_documents.values():  # Some may have closed meanwhile.
            if file_uri(self.workspace, document.uri) == uri:
                own = (marks or {}).get(document.uri, Marks())
                # Most of a notebook's many cells have nothing, keystroke after keystroke.
                if document.uri == uri or not own.is_empty or document.uri in self._marked:
                    self._send(document.uri, own)

    def _send(self, uri: str, marks: Marks) -> None:
        if marks.is_empty:
            self._marked.discard(uri)
        else:
            self._marked.add(uri)
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, marks.diagnostics, marks.version)
        )
        if self.is_rich_client:
            self.protocol.notify(HEAT, {"uri": uri, "version": marks.version, "lines": marks.heat})


def as_plain_text(message: str) -> str:
    """Break up `[label](target)`, which VS Code would turn into a link, even to a command."""
    return message.replace("](", "]\u200b(")
