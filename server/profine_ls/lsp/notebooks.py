"""Keeps the server's copy of the editor's notebooks."""

from lsprotocol import types
from pygls.workspace import Workspace

from profine_ls.lsp.positions import Columns
from profine_ls.source.text import SourceFile

# Markdown cells are synchronized too, since they count in a cell's number.
SYNC = types.NotebookDocumentSyncOptions(
    [
        types.NotebookDocumentFilterWithNotebook(
            types.NotebookDocumentFilterScheme("file", pattern="**/*.ipynb")
        )
    ],
    save=True,
)


def make_changes_whole(
    workspace: Workspace, params: types.DidChangeNotebookDocumentParams, columns: Columns
) -> None:
    """Turn a cell's ranged changes, which editors send regardless, into whole texts."""
    cells = params.change.cells
    if cells is None:
        return
    opened = cells.structure.did_open if cells.structure else None
    texts = {item.uri: item.text for item in opened or ()}
    for content in cells.text_content or ():
        uri = content.document.uri
        text = texts[uri] if uri in texts else workspace.get_text_document(uri).source
        for change in content.changes:
            if isinstance(change, types.TextDocumentContentChangePartial):
                before = SourceFile(uri, text)
                start, end = (
                    columns.offset(before, p) for p in (change.range.start, change.range.end)
                )
                text = text[:start] + change.text + text[end:]
            else:
                text = change.text
        texts[uri] = text
        content.changes = [types.TextDocumentContentChangeWholeDocument(text)]
