"""Runs a long stage on a thread, with the client's progress display and cancellation."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from lsprotocol import types

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.lsp.documents import View
from profine_ls.lsp.handlers.dialogs import ClientDialogs
from profine_ls.lsp.results import Choice, announce
from profine_ls.lsp.server import Server
from profine_ls.standby import Waiting

T = TypeVar("T")

_POLL_S = 0.2


async def run_with_progress(
    server: Server,
    title: str,
    token: types.ProgressToken | None,
    view: View,
    stage: Callable[[Context], T],
    show_prompts: bool,
) -> T:
    server.require_trust()
    if server.is_running:
        raise ProfineError("Another run is in progress, and two at once would disturb each other.")
    server.is_running = True
    server.clear_failure()
    try:
        token = await _begin(server, title, token)
        ui = ClientDialogs(server, view, token, show_prompts)
        context = replace(view.context, ui=ui, standby=server.standby)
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
                await running  # Its processes are gone once it returns.
            raise
        finally:
            if token is not None:
                server.work_done_progress.end(token, types.WorkDoneProgressEnd())
    finally:
        server.is_running = False
        server.results_changed()
        if waiting := server.standby.waiting:
            server.in_background(_show_waiting(server, waiting))


async def _show_waiting(server: Server, waiting: Waiting) -> None:
    """Show the runs that stay loaded for as long as they do, and let the user stop them."""

    async def stop() -> None:
        await asyncio.to_thread(server.standby.stop, waiting)

    announce(server, waiting.description, types.MessageType.Info, {"Stop Now": Choice(stop)})
    if (token := await _begin(server, "Profine keeps the baseline loaded", None)) is None:
        return
    cancelled = server.work_done_progress.tokens[token]
    while not (waiting.ended.is_set() or cancelled.done()):
        await asyncio.sleep(_POLL_S)
    await stop()
    server.work_done_progress.end(token, types.WorkDoneProgressEnd())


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
