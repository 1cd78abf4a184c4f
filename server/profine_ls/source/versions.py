"""Defines a version of a script's source, which is what gets run, stored and compared."""

import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from profine_ls.source.edits import patch, unified_diff
from profine_ls.source.project import Files
from profine_ls.source.text import SourceFile

CURRENT = "the current code"
CONFIGURATION = (".yaml", ".yml", ".json", ".toml")


def digest(file: SourceFile) -> str:
    """Hash a file's text without its line endings, which an editor may normalize."""
    return hashlib.sha256(
        "\n".join(line.rstrip("\r\n") for line in file.lines).encode()
    ).hexdigest()


@dataclass(frozen=True)
class Version:
    name: str
    files: Files  # This code is laid over the project when it runs.
    configuration: Files = field(default_factory=dict)  # So are these YAML, JSON and TOML files.
    arguments: tuple[str, ...] | None = None  # These replace the arguments in the settings.
    # A git revision also differs from the project in these files. None marks one that it lacks.
    other_files: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)

    @property
    def all_files(self) -> Files:
        return {**self.files, **self.configuration}

    @cached_property
    def key(self) -> str:
        contents = sorted((path, digest(file)) for path, file in self.all_files.items())
        for path, data in sorted(self.other_files.items()):
            contents.append((path, "" if data is None else hashlib.sha256(data).hexdigest()))
        if self.arguments is not None:
            contents.append(("", repr(self.arguments)))
        return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def edited(self, name: str, files: Files) -> "Version":
        code = {path: file for path, file in files.items() if not path.endswith(CONFIGURATION)}
        settings = {path: file for path, file in files.items() if path not in code}
        return replace(
            self,
            name=name,
            files={**self.files, **code},
            configuration={**self.configuration, **settings},
        )

    def with_arguments(self, arguments: Sequence[str]) -> "Version":
        name = f"{self.name}, with {shlex.join(arguments) or 'no arguments'}"
        return replace(self, name=name, arguments=tuple(arguments))

    def changes_from(self, other: "Version") -> Files:
        before = other.all_files
        return {
            path: file
            for path, file in self.all_files.items()
            if path not in before or digest(file) != digest(before[path])
        }

    def patch_from(self, other: "Version") -> bytes:
        return patch(other.all_files, self.changes_from(other))

    def diff_from(self, other: "Version") -> str:
        return unified_diff(other.all_files, self.changes_from(other))
