"""Edited files as one workspace edit."""

from lsprotocol import types

from profine_ls.lsp.documents import View
from profine_ls.lsp.positions import Columns
from profine_ls.source.edits import minimal_edits
from profine_ls.source.project import Files


def workspace_edit(
    view: View, edited: Files, columns: Columns, client: types.ClientCapabilities
) -> types.WorkspaceEdit:
    changes = []
    for path, after in edited.items():
        before = view.context.project.read(path)
        uri, version = view.identify(path)
        edits = [
            types.TextEdit(columns.range(before, edit.span), edit.text)
            for edit in minimal_edits(before, after)
        ]
        changes.append((types.OptionalVersionedTextDocumentIdentifier(uri, version), edits))
    support = client.workspace.workspace_edit if client.workspace else None
    if support and support.document_changes:
        versioned = [types.TextDocumentEdit(document, edits) for document, edits in changes]
        return types.WorkspaceEdit(document_changes=versioned)
    return types.WorkspaceEdit(changes={document.uri: edits for document, edits in changes})
