"""Writing files so that a failure leaves the old contents in place."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.source.project import Files, Project


def write_atomically(path: Path, data: bytes) -> None:
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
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
    contents = {root / path: file.encode() for path, file in edited.items()}
    for location in contents:
        is_locked = location.exists() and not os.access(location, os.W_OK)
        if is_locked or not os.access(location.resolve().parent, os.W_OK):
            raise ProfineError(f"Cannot write {location}: it is read-only.")
    for location, data in contents.items():
        write_atomically(location, data)
