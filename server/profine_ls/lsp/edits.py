"""Edited files as one workspace edit."""

from collections.abc import Iterator

from lsprotocol import types

from profine_ls.edits.proposals import Proposal
from profine_ls.errors import ProfineError
from profine_ls.lsp.documents import Document, View
from profine_ls.lsp.positions import Columns
from profine_ls.source.edits import minimal_edits
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.text import SourceFile
from profine_ls.source.writing import require_absent, require_unchanged


def workspace_edit(
    view: View, proposal: Proposal, columns: Columns, client: types.ClientCapabilities
) -> types.WorkspaceEdit:
    """Turn a proposal into a workspace edit, or raise if the text has changed since."""
    project, edited = view.context.project, proposal.edited
    new = [path for path in edited if path not in proposal.originals]
    require_unchanged(project, proposal.originals)
    require_absent(project, new)
    changes = []
    for path, after in edited.items():
        before = after.with_text("") if path in new else project.read(path)
        for (uri, version), old, text in _by_document(view, before, after):
            edits = [
                types.TextEdit(columns.range(old, edit.span), edit.text)
                for edit in minimal_edits(old, text)
            ]
            changes.append((types.OptionalVersionedTextDocumentIdentifier(uri, version), edits))
    support = client.workspace.workspace_edit if client.workspace else None
    can_create = support and types.ResourceOperationKind.Create in (
        support.resource_operations or []
    )
    if new and not (support and support.document_changes and can_create):
        raise ProfineError(
            "This editor cannot add the file. Use `profine optimize --apply`.", new[0]
        )
    if support and support.document_changes:
        created = [types.CreateFile(view.identify(path)[0]) for path in new]
        versioned = [types.TextDocumentEdit(document, edits) for document, edits in changes]
        return types.WorkspaceEdit(document_changes=[*created, *versioned])
    return types.WorkspaceEdit(changes={document.uri: edits for document, edits in changes})


def _by_document(
    view: View, before: SourceFile, after: SourceFile
) -> Iterator[tuple[Document, SourceFile, SourceFile]]:
    """Yield the file, or each cell that changes, with its old and its new text."""
    if not isinstance(before, Notebook):
        yield view.identify(before.path), before, after
        return
    if before.path not in view.open_cells:
        raise ProfineError("Open the notebook, so that its cells can be edited.", before.path)
    edited = before.with_text(after.text)
    for number, document in enumerate(view.open_cells[before.path], 1):
        if (old := before.cell_source(number)) != (new := edited.cell_source(number)):
            yield document, old, new
