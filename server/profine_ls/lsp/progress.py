"""Runs a long stage on a thread, with the client's progress display and cancellation."""

import asyncio
import concurrent.futures
import contextlib
import threading
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from lsprotocol import types

from profine_ls.errors import ProfineError
from profine_ls.lsp.server import Server, as_plain_text
from profine_ls.workflows.context import Context, Observer

T = TypeVar("T")

_CANCEL_POLL_S = 0.1


async def run_with_progress(
    server: Server,
    title: str,
    token: types.ProgressToken | None,
    context: Context,
    stage: Callable[[Context], T],
) -> T:
    server.require_trust()
    if server.is_running:
        raise ProfineError("Another run is in progress, and two at once would disturb each other.")
    server.is_running = True
    server.clear_crash()
    try:
        token = await _begin(server, title, token)
        context = replace(context, observer=_Reporter(server, token, context.cancel))
        if token is not None:
            server.work_done_progress.tokens[token].add_done_callback(
                lambda _: context.cancel.set()
            )
        running = asyncio.ensure_future(asyncio.to_thread(stage, context))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            context.cancel.set()
            with contextlib.suppress(Exception):
                await running  # its processes are gone once it returns
            raise
        finally:
            if token is not None:
                server.work_done_progress.end(token, types.WorkDoneProgressEnd())
    finally:
        server.is_running = False
        server.results_changed()


async def _begin(
    server: Server, title: str, token: types.ProgressToken | None
) -> types.ProgressToken | None:
    window = server.client_capabilities.window
    if token is None and window and window.work_done_progress:
        token = str(uuid.uuid4())
        await server.work_done_progress.create_async(token)
    if token is not None:
        server.work_done_progress.begin(token, types.WorkDoneProgressBegin(title, cancellable=True))
    return token


class _Reporter(Observer):
    def __init__(
        self, server: Server, token: types.ProgressToken | None, cancel: threading.Event
    ) -> None:
        self._server, self._token, self._cancel = server, token, cancel
        self._loop = asyncio.get_running_loop()

    def progress(self, message: str) -> None:
        if self._token is not None:
            report = types.WorkDoneProgressReport(message=as_plain_text(message))
            self._send(self._server.work_done_progress.report, self._token, report)

    def output(self, text: str) -> None:
        if text.strip():
            self._send(self._server.log, text.rstrip("\n"))

    def notice(self, message: str) -> None:
        self._send(self._server.log, message)
        self._send(self._server.say, message)

    def confirm(self, offer: str, is_large: bool) -> bool:
        """An editor always asks, since a click starts a run so easily."""
        question = types.ShowMessageRequestParams(
            types.MessageType.Info, as_plain_text(offer), [types.MessageActionItem("Run")]
        )

        async def ask() -> bool:
            return bool(await self._server.window_show_message_request_async(question))

        self.progress("Waiting for you to agree to the cost")
        answer = asyncio.run_coroutine_threadsafe(ask(), self._loop)
        while not concurrent.futures.wait([answer], _CANCEL_POLL_S).done:
            if self._cancel.is_set():
                return False
        return answer.exception() is None and answer.result()

    def _send(self, send: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the server is shutting down
            self._loop.call_soon_threadsafe(send, *arguments)
