"""Decides which of a project's files an LLM may see and edit."""

from pathlib import Path, PurePosixPath

from profine_ls.errors import ProfineError
from profine_ls.llm.faults import Unavailable
from profine_ls.settings.files import ignore_patterns
from profine_ls.source.project import Files

IGNORE_FILE = ".profineignore"


def shareable(root: Path, files: Files) -> Files:
    return {path: file for path, file in files.items() if not why_withheld(root, path)}


def why_withheld(root: Path, path: str) -> str | None:
    target = (root / path).resolve()
    if not target.is_relative_to(root.resolve()):
        return f"{path} leads out of the project"
    names = {path, target.relative_to(root.resolve()).as_posix()}
    return f"{IGNORE_FILE} lists {path}" if any(_is_listed(root, name) for name in names) else None


def _is_listed(root: Path, path: str) -> bool:
    """Return whether a path is ignored. The nearest ignore file that mentions it decides."""
    for folder in PurePosixPath(path).parents:
        if (file := root / folder / IGNORE_FILE).is_file():
            try:
                spec = ignore_patterns(file)
            except ProfineError as error:
                raise Unavailable(
                    f"{folder / IGNORE_FILE} cannot be used: {error.message}"
                ) from error
            verdict = spec.check_file(PurePosixPath(path).relative_to(folder)).include
            if verdict is not None:
                return verdict
    return False
