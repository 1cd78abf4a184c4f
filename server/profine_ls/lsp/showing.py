"""Shows a diff or a text that is in no file: in a rich client's own view, or else from a file."""

from profine_ls.lsp.documents import View
from profine_ls.lsp.names import SHOW_DIFF, SHOW_TEXT
from profine_ls.lsp.results import open_file
from profine_ls.lsp.server import Server
from profine_ls.source.edits import unified_diff
from profine_ls.source.project import Files

_FOLDER = "shown"


async def show_diff(server: Server, view: View, title: str, before: Files, after: Files) -> None:
    """Show a diff, which, unlike the editor's refactoring preview, cannot be applied in part."""
    if not server.is_rich_client:
        await show_text(server, view, "preview.diff", unified_diff(before, after))
        return
    files = [
        {
            "uri": view.identify(path)[0],
            "before": before[path].preview() if path in before else "",
            "after": file.preview(),
        }
        for path, file in sorted(after.items())
    ]
    server.protocol.notify(SHOW_DIFF, {"title": title, "files": files})


async def show_text(server: Server, view: View, name: str, text: str) -> None:
    if server.is_rich_client:
        server.protocol.notify(SHOW_TEXT, {"name": name, "text": text})
        return
    store = view.context.store
    path = store.write(store.folder / _FOLDER / name, text.encode(errors="replace"))
    await open_file(server, path)
