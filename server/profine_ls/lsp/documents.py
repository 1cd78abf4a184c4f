"""The editor's open files, as projects that the stages understand."""

from dataclasses import dataclass
from pathlib import Path

from pygls.uris import to_fs_path
from pygls.workspace import Workspace

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.settings.project import DEFAULT_OUTPUT
from profine_ls.source.project import Project, find_root
from profine_ls.source.text import SourceFile
from profine_ls.store.folder import Store


@dataclass(frozen=True)
class View:
    """A file's project at one moment. Safe to hand to another thread."""

    context: Context
    path: str
    # The editor's own name and version of each open file in the project.
    open_files: dict[str, tuple[str, int | None]]

    def identify(self, path: str) -> tuple[str, int | None]:
        return self.open_files.get(path) or ((self.context.project.root / path).as_uri(), None)


def location_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None


def view_of(workspace: Workspace, uri: str) -> View:
    location = location_of(uri)
    if location is None:
        raise ProfineError("Save the file first: Profine runs scripts from their project.")
    folders = list(filter(None, map(location_of, workspace.folders)))
    folders += [Path(workspace.root_path)] if workspace.root_path else []
    holding = [folder for folder in folders if location.is_relative_to(folder)]
    root = find_root(location, max(holding, key=lambda f: len(f.parts), default=location.parent))

    disk = Project(root)
    overlays, open_files = {}, {}
    for document in workspace.text_documents.values():
        other = location_of(document.uri)
        if other is not None and other.resolve().is_relative_to(root):
            path = disk.relative(other)
            overlays[path] = SourceFile.from_buffer(path, document.source)
            open_files[path] = (document.uri, document.version)
    context = Context(disk.overlaid(overlays), Store(root / DEFAULT_OUTPUT))
    return View(context, disk.relative(location), open_files)
