"""A version of a script's source: what gets run, stored and compared."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from profine_ls.source.edits import unified_diff
from profine_ls.source.project import Files
from profine_ls.source.text import SourceFile

CURRENT = "the current code"


def digest(file: SourceFile) -> str:
    """Blind to line endings, which an editor may normalize."""
    return hashlib.sha256(
        "\n".join(line.rstrip("\r\n") for line in file.lines).encode()
    ).hexdigest()


@dataclass(frozen=True)
class Version:
    name: str
    files: Files  # laid over the project when it runs

    @cached_property
    def key(self) -> str:
        contents = sorted((path, digest(file)) for path, file in self.files.items())
        return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def edited(self, name: str, files: Files) -> "Version":
        return Version(name, {**self.files, **files})

    def changes_from(self, other: "Version") -> Files:
        return {
            path: file
            for path, file in self.files.items()
            if path not in other.files or digest(file) != digest(other.files[path])
        }

    def diff_from(self, other: "Version") -> str:
        return unified_diff(other.files, self.changes_from(other))
