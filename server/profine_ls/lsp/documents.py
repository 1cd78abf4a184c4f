"""The editor's open files, as projects that the stages understand."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import Workspace

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.settings.project import DEFAULT_OUTPUT
from profine_ls.source.notebooks.document import Cell
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.project import Project, find_root
from profine_ls.source.text import SourceFile
from profine_ls.store.folder import Store


class Document(NamedTuple):
    """A document is a file, a notebook or a cell, with the editor's URI and version for it."""

    uri: str
    version: int | None


@dataclass(frozen=True)
class View:
    """A view is a snapshot of a file's project, which is safe to hand to another thread."""

    context: Context
    path: str
    open_files: dict[str, Document]
    open_cells: dict[str, list[Document]] = field(default_factory=dict)  # Keys are notebook paths.
    cell: int | None = None  # This is the cell that the request was about.

    def identify(self, path: str) -> Document:
        uri = (self.context.project.root / path).as_uri()
        return self.open_files.get(path) or Document(uri, None)

    def documents_of(self, path: str) -> list[Document]:
        """Return the documents in which the editor shows the file's text."""
        return self.open_cells.get(path, [self.identify(path)])

    def shown_at(self, source: SourceFile, line: int) -> tuple[Document, int]:
        """Return the document that shows a line, and the line's number there."""
        place, cells = source.cell_line(line), self.open_cells.get(source.path)
        if place and cells:
            return cells[place.cell - 1], place.line
        return self.identify(source.path), line

    def own_lines(self, source: SourceFile) -> range:
        """Return the lines of the source that the requested document shows."""
        if self.cell and isinstance(source, Notebook):
            return source.cell_lines(self.cell)
        return range(1, len(source.lines) + 2)

    def line_at(self, source: SourceFile, position: types.Position) -> int:
        """Convert a position in the requested document to a line of the source."""
        return self.own_lines(source).start + position.line


def location_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None


def file_uri(workspace: Workspace, uri: str) -> str:
    """Return the notebook's URI for a cell, and any other URI unchanged."""
    notebook = workspace.get_notebook_document(cell_uri=uri)
    return notebook.uri if notebook else uri


def open_uris(workspace: Workspace) -> list[str]:
    """Return the URIs of the open files and notebooks, without those of cells."""
    uris = (file_uri(workspace, document.uri) for document in workspace.text_documents.values())
    return list(dict.fromkeys(uris))


def view_of(workspace: Workspace, uri: str) -> View:
    location = location_of(file_uri(workspace, uri))
    if location is None:
        raise ProfineError("Save the file first: Profine runs scripts from their project.")
    folders = list(filter(None, map(location_of, workspace.folders)))
    folders += [Path(workspace.root_path)] if workspace.root_path else []
    holding = [folder for folder in folders if location.is_relative_to(folder)]
    root = find_root(location, max(holding, key=lambda f: len(f.parts), default=location.parent))

    disk = Project(root)
    overlays: dict[str, SourceFile] = {}
    open_files, open_cells = {}, {}
    for other, path in _open_in(disk, workspace):
        if notebook := workspace.get_notebook_document(notebook_uri=other):
            overlays[path], open_cells[path] = _notebook_of(workspace, notebook, path)
            # The editor's own version also changes with each output.
            version = zlib.crc32(overlays[path].text.encode(errors="replace")) >> 1
            open_files[path] = Document(other, version)
        else:
            document = workspace.get_text_document(other)
            overlays[path] = SourceFile.from_buffer(path, document.source)
            open_files[path] = Document(other, document.version)
    context = Context(disk.overlaid(overlays), Store(root / DEFAULT_OUTPUT))
    path = disk.relative(location)
    numbers = (n for n, cell in enumerate(open_cells.get(path, []), 1) if cell.uri == uri)
    return View(context, path, open_files, open_cells, next(numbers, None))


def _open_in(project: Project, workspace: Workspace) -> Iterator[tuple[str, str]]:
    for uri in open_uris(workspace):
        location = location_of(uri)
        if location is not None and location.resolve().is_relative_to(project.root):
            yield uri, project.relative(location)


def _notebook_of(
    workspace: Workspace, notebook: types.NotebookDocument, path: str
) -> tuple[Notebook, list[Document]]:
    cells, documents = [], []
    for cell in notebook.cells:
        document = workspace.get_text_document(cell.document)
        is_python = cell.kind == types.NotebookCellKind.Code and document.language_id == "python"
        cells.append(Cell(document.source if is_python else "", is_python))
        documents.append(Document(cell.document, document.version))
    return Notebook.from_cells(path, cells), documents
