"""A notebook's cells, through the protocol."""

from lsprotocol import types

SLOW = "x = '😀', torch.tensor([np.ones(2)])"
IMPORTS = "!ls\nimport numpy as np\nimport torch"


class OpenNotebook:
    def __init__(self, editor, texts):
        self.client, self.uri = editor.client, editor.uri("a.ipynb")
        self.cells = [f"cell:/a.ipynb#{index}" for index in range(len(texts))]
        kinds = [types.NotebookCellKind.Markup, *[types.NotebookCellKind.Code] * len(texts[1:])]
        cells = list(map(types.NotebookCell, kinds, self.cells))
        items = [
            types.TextDocumentItem(uri, "python" if index else "markdown", 1, text)
            for index, (uri, text) in enumerate(zip(self.cells, texts, strict=True))
        ]
        document = types.NotebookDocument(self.uri, "jupyter-notebook", 1, cells)
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))

    def change(self, **cells):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**cells))
        document = types.VersionedNotebookDocumentIdentifier(2, self.uri)
        params = types.DidChangeNotebookDocumentParams(document, event)
        self.client.notebook_document_did_change(params)

    def type(self, index, line, character, text):
        at = types.Position(line, character)
        change = types.TextDocumentContentChangePartial(types.Range(at, at), text)
        cell = types.VersionedTextDocumentIdentifier(2, self.cells[index])
        self.change(text_content=[types.NotebookDocumentCellContentChanges(cell, [change])])

    def starts(self, index):
        starts = (found.range.start for found in self.client.diagnostics.get(self.cells[index], ()))
        return [(start.line, start.character) for start in starts]


async def test_findings_and_fixes_follow_the_cells_as_they_are_typed(editor):
    await editor.start()
    opened = OpenNotebook(editor, ["# Title", IMPORTS, f"# \f\n{SLOW}"])
    await editor.until(lambda: opened.starts(2) == [(1, 10)])
    opened.type(2, 1, 9, " 1,")  # after a form feed, and after a character of two units
    await editor.until(lambda: opened.starts(2) == [(1, 13)])

    at = types.Range(types.Position(1, 0), types.Position(1, 0))
    cell = types.TextDocumentIdentifier(opened.cells[2])
    fix, *_ = await editor.client.text_document_code_action_async(
        types.CodeActionParams(cell, at, types.CodeActionContext([]))
    )
    assert {
        uri: [(edit.range.start.line, edit.new_text) for edit in edits]
        for uri, edits in fix.edit.changes.items()
    } == {opened.cells[2]: [(1, "x = '😀', 1, torch.tensor(np.array([np.ones(2)]))")]}

    gone = [types.TextDocumentIdentifier(opened.cells[1])]
    removal = types.NotebookCellArrayChange(start=1, delete_count=1)
    opened.change(structure=types.NotebookDocumentCellChangeStructure(removal, did_close=gone))
    await editor.until(lambda: opened.starts(2) == [])  # torch is no longer imported
