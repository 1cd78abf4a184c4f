"""Tells the user how a command ended, with a button for the next thing to look at."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from profine_ls.errors import ProfineError
from profine_ls.lsp.documents import View
from profine_ls.lsp.server import Server, as_plain_text


class Choice(NamedTuple):
    act: Callable[[], Awaitable[object]]
    ask_again: bool = False


def announce(
    server: Server, message: str, kind: types.MessageType, choices: Mapping[str, Choice]
) -> None:
    """Log and show a message. VS Code cuts it to one line unless it has a button."""
    server.log(message)
    if choices:
        # The command is over; the question may stay open for as long as the user likes.
        server.in_background(_ask(server, message, kind, choices))
    else:
        server.say(message, kind)


def show_source(server: Server, view: View, path: str, line: int | None) -> dict[str, Choice]:
    """Return a button that opens a file, if the client can do so."""
    can_show = can_show_documents(server) and (view.context.project.root / path).is_file()
    return {"Show Source": Choice(partial(open_line, server, view, path, line))} if can_show else {}


async def open_line(server: Server, view: View, path: str, line: int | None) -> None:
    uri = view.identify(path).uri
    if path in view.open_cells and line:
        (uri, _), line = view.shown_at(view.context.project.read(path), line)
    await _show(server, uri, line, external=False)


async def open_file(server: Server, path: Path, external: bool = False) -> None:
    if can_show_documents(server):
        await _show(server, path.as_uri(), None, external)
    else:
        server.say(f"See {path}.")


async def _show(server: Server, uri: str, line: int | None, external: bool) -> None:
    start = types.Position((line or 1) - 1, 0)
    params = types.ShowDocumentParams(uri, external, True, types.Range(start, start))
    await server.window_show_document_async(params)


def can_show_documents(server: Server) -> bool:
    window = server.client_capabilities.window
    return bool(window and window.show_document and window.show_document.support)


async def _ask(
    server: Server, message: str, kind: types.MessageType, choices: Mapping[str, Choice]
) -> None:
    buttons = [types.MessageActionItem(title) for title in choices]
    question = types.ShowMessageRequestParams(kind, as_plain_text(message), buttons)
    while answer := await server.window_show_message_request_async(question):
        choice = choices[answer.title]
        try:
            await choice.act()
        except ProfineError as error:
            server.say(str(error), types.MessageType.Error)
        if not choice.ask_again:
            return
