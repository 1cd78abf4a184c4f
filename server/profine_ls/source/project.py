"""Reads a project's files as the user sees them: unsaved text first, then the disk."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.source.notebooks.notebook import MAX_NOTEBOOK_BYTES, SUFFIX, Notebook, is_notebook
from profine_ls.source.parsing import MAX_SOURCE_BYTES, refuse_oversized
from profine_ls.source.text import SourceFile

Files = Mapping[str, SourceFile]

OUTPUT_MARKER = ".profine"

_ROOT_MARKERS = ("pyproject.toml", "setup.py", ".git")
_FOREIGN_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
FOREIGN_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", OUTPUT_MARKER)


class UnusableName(ProfineError):
    """The file's name is not UTF-8, so no record or protocol message could hold it."""


def find_root(start: Path, fallback: Path) -> Path:
    """Return the nearest folder at or above `start` that is marked as a project's root.

    Without one, return `fallback` if it holds `start`, and otherwise the folder of `start`.
    """
    start, fallback = start.resolve(), fallback.resolve()
    folder = start if start.is_dir() else start.parent
    for candidate in (folder, *folder.parents):
        if any((candidate / marker).exists() for marker in _ROOT_MARKERS):
            return candidate
    return fallback if start.is_relative_to(fallback) else folder


def python_files(folder: Path) -> Iterator[Path]:
    """Yield the user's own scripts and notebooks below a folder."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(names) if name.endswith((".py", SUFFIX)))


def _is_foreign(folder: Path) -> bool:
    return (
        folder.name.startswith(".")
        or folder.name in _FOREIGN_FOLDERS
        or any(os.path.exists(folder / marker) for marker in FOREIGN_MARKERS)
    )


@dataclass(frozen=True)
class Project:
    root: Path
    overlays: Files = field(default_factory=dict)

    def overlaid(self, files: Files) -> "Project":
        return Project(self.root, {**self.overlays, **files})

    def relative(self, path: Path) -> str:
        for candidate in (path.resolve(), path.parent.resolve() / path.name):
            if candidate.is_relative_to(self.root):
                return _as_text(candidate.relative_to(self.root).as_posix())
        raise ProfineError(f"{path} is outside the project at {self.root}. Pass another --root.")

    def exists(self, path: str) -> bool:
        return path in self.overlays or os.path.isfile(f"{self.root}/{path}")

    def size(self, path: str) -> int:
        """Return a file's size on disk in bytes, or 0 if it cannot be read."""
        try:
            return os.path.getsize(f"{self.root}/{path}")
        except OSError:
            return 0

    def read(self, path: str) -> SourceFile:
        if path in self.overlays:
            return self.overlays[path]
        return read_source(self.root / path, path)


def _as_text(path: str) -> str:
    readable = os.fsencode(path).decode(errors="replace")
    if readable != path:
        raise UnusableName("The file's name is not UTF-8. Rename it.", readable)
    return path


def decode_source(path: str, data: bytes) -> SourceFile:
    return (Notebook if is_notebook(path) else SourceFile).decode(path, data)


def read_source(location: Path, path: str) -> SourceFile:
    try:
        if location.exists() and not location.is_file():
            raise ProfineError("This is not a file.", path)
        limit = MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_SOURCE_BYTES
        refuse_oversized(path, location.stat().st_size, limit)
        return decode_source(path, location.read_bytes())
    except FileNotFoundError as error:
        raise ProfineError("No such file.", path) from error
    except OSError as error:
        raise ProfineError(f"Cannot read the file: {error.strerror}.", path) from error
