"""Reads the files in which users configure things: TOML, YAML, ignore lists and plain text."""

import json
import tomllib
from pathlib import Path
from typing import Any

import yaml
from pathspec import GitIgnoreSpec

from profine_ls.errors import ProfineError


def read_text(path: Path, name: str, errors: str = "strict") -> str:
    """Read a file as UTF-8, or as its byte-order mark says, since PowerShell writes UTF-16."""
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data), errors)
    except OSError as error:
        raise ProfineError(f"Cannot read the file: {error.strerror}.", name) from error
    except UnicodeDecodeError as error:
        raise ProfineError("The file must be UTF-8 text.", name) from error


def toml_table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, path.name)) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise ProfineError(f"Cannot read the settings: {error}", path.name) from error


def pyproject_table(root: Path, *keys: str) -> Any:
    """Return the table under these keys, which is empty if it is not there."""
    table: Any = toml_table(root / "pyproject.toml")
    for key in keys:
        table = table.get(key, {}) if isinstance(table, dict) else {}
    return table


def ignore_patterns(path: Path) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(read_text(path, str(path), "replace").splitlines())
    except ValueError as error:
        raise ProfineError(f"Invalid pattern: {error}", str(path)) from error


def parse_yaml(text: str | bytes, name: str, loader: Any) -> Any:
    try:
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise ProfineError(f"Invalid YAML: {error.problem}", name, line) from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ProfineError(f"Invalid YAML: {' '.join(str(error).split())}", name) from error
