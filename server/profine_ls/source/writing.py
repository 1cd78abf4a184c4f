"""Writes files so that a failure leaves the old contents in place."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.project import Files, Project
from profine_ls.source.text import SourceFile


def write_atomically(path: Path, data: bytes) -> None:
    path = path.resolve()
    draft = _sibling_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ProfineError(f"Cannot write {path}: {error.strerror}.") from error


def require_unchanged(project: Project, originals: Files) -> None:
    for path, original in originals.items():
        if project.read(path).text != original.text:
            raise ProfineError("The file changed after the edit was made, so it was left.", path)


def require_absent(project: Project, paths: Iterable[str]) -> None:
    for path in paths:
        if path in project.overlays or os.path.lexists(project.root / path):
            raise ProfineError("The edit would add this file, but it exists, so it was left.", path)


def apply_to_disk(root: Path, originals: Files, edited: Files) -> None:
    """Write the edited files, or none if any has changed since it was read or is read-only."""
    require_unchanged(
        Project(root), {path: originals[path] for path in edited if path in originals}
    )
    require_absent(Project(root), edited.keys() - originals.keys())
    contents = {root / path: _as_saved(root, file).encode() for path, file in edited.items()}
    for location in contents:
        is_locked = location.exists() and not os.access(location, os.W_OK)
        if is_locked or not os.access(location.resolve().parent, os.W_OK):
            raise ProfineError(f"Cannot write {location}: it is read-only.")
    for location, data in contents.items():
        if location.exists():
            _overwrite(location, data)
        else:
            write_atomically(location, data)


def _as_saved(root: Path, edited: SourceFile) -> SourceFile:
    """Put edited code into the notebook on disk, whose outputs and prose may have changed."""
    if isinstance(edited, Notebook):
        return Project(root).read(edited.path).with_text(edited.text)
    return edited


def _overwrite(path: Path, data: bytes) -> None:
    """Write a file in place, so that it keeps its owner, its attributes and its hard links."""
    old, backup = path.read_bytes(), _sibling_of(path.resolve())
    write_atomically(backup, old)  # The backup survives a crash in the middle of the write.
    try:
        _write_in_place(path, data)
    except OSError as error:
        try:
            _write_in_place(path, old)
        except OSError:
            message = f"Cannot write {path}: {error.strerror}. Its text is kept in {backup}."
            raise ProfineError(message) from error
        backup.unlink()
        raise ProfineError(f"Cannot write {path}: {error.strerror}.") from error
    backup.unlink()


def _write_in_place(path: Path, data: bytes) -> None:
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _sibling_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}")
