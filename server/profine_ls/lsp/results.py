"""Tells the user how a command ended, with a button for the next thing to look at."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from lsprotocol import types

from profine_ls.lsp.server import Server, as_plain_text

# What a button does. It returns whether the question should be asked again.
Choice = Callable[[], Awaitable[bool]]


def announce(
    server: Server, message: str, kind: types.MessageType, choices: Mapping[str, Choice]
) -> None:
    """VS Code cuts a message to one line unless it has a button."""
    server.log(message)
    if choices:
        # The command is over; the question may stay open for as long as the user likes.
        server.in_background(_ask(server, message, kind, choices))
    else:
        server.say(message, kind)


def show_file(
    server: Server, title: str, path: Path, line: int | None = None, ask_again: bool = False
) -> dict[str, Choice]:
    """A button that opens a file, if the client can do so."""

    async def show() -> bool:
        start = types.Position((line or 1) - 1, 0)
        params = types.ShowDocumentParams(path.as_uri(), selection=types.Range(start, start))
        params.take_focus = True
        await server.window_show_document_async(params)
        return ask_again

    window = server.client_capabilities.window
    can_show = window and window.show_document and window.show_document.support
    return {title: show} if can_show and path.is_file() else {}


async def _ask(
    server: Server, message: str, kind: types.MessageType, choices: Mapping[str, Choice]
) -> None:
    buttons = [types.MessageActionItem(title) for title in choices]
    question = types.ShowMessageRequestParams(kind, as_plain_text(message), buttons)
    while answer := await server.window_show_message_request_async(question):
        if not await choices[answer.title]():
            return
