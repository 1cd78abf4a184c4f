"""Reads the keys of a run's YAML, JSON and TOML files, with where each value is written."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import tomlkit
import yaml
from tomlkit.exceptions import TOMLKitError

from profine_ls.analysis.python.program import Program
from profine_ls.errors import ProfineError
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile

_MAX_CHARACTERS = 100_000  # A larger file is data.
_MARK = "the place of a value"

Value = bool | int | float | str | None


@dataclass(frozen=True)
class Key:
    file: SourceFile
    names: tuple[str, ...]  # This is its path from the top of the file.
    value: Value
    start: int  # This is the value's offset in the text.
    end: int

    @property
    def line(self) -> int:
        return self.file.text.count("\n", 0, self.start) + 1

    @property
    def place(self) -> str:
        return f"{self.file.path}:{self.line}"


def configuration_keys(program: Program) -> list[Key]:
    """Return the scalar keys of the configuration files that the run read, as they are now."""
    return keys_in(program.project, program.run.facts.configuration if program.run else ())


def keys_in(project: Project, paths: Iterable[str]) -> list[Key]:
    keys: list[Key] = []
    for path in paths:
        # A file may be gone, or half typed.
        with contextlib.suppress(ProfineError, yaml.YAMLError, TOMLKitError):
            if len((file := project.read(path)).text) <= _MAX_CHARACTERS:
                keys += list(_toml_keys(file) if path.endswith(".toml") else _yaml_keys(file))
    return keys


def _yaml_keys(file: SourceFile) -> Iterator[Key]:
    """Yield the scalar keys of a YAML or JSON file. JSON is YAML once its tabs are spaces."""
    loader = yaml.SafeLoader(file.text.replace("\t", " "))
    pending: list[tuple[tuple[str, ...], yaml.Node | None]] = [((), loader.get_single_node())]
    seen = set()
    for names, node in pending:
        if node in seen:  # An alias leads to the same node again.
            continue
        seen.add(node)
        if isinstance(node, yaml.MappingNode):
            pending += [((*names, str(key.value)), value) for key, value in node.value]
        elif isinstance(node, yaml.ScalarNode) and node.tag.endswith(
            ("int", "bool", "str", "null")
        ):
            start, end = node.start_mark.index, node.end_mark.index
            # A value with an anchor also stands elsewhere, and an empty one has no place.
            if start < end and not file.text[start:end].startswith(("&", "!")):
                yield Key(file, names, loader.construct_object(node), start, end)


def _toml_keys(file: SourceFile) -> Iterator[Key]:
    """Yield the scalar keys of a TOML file, marking each value since tomlkit has no positions."""
    document = tomlkit.parse(file.text)
    tables: list[tuple[tuple[str, ...], Any]] = [((), document)]
    for names, table in tables:
        for name in list(table):
            value = table[name]
            if isinstance(value, dict):
                tables.append(((*names, name), value))
            elif isinstance(value, bool | int | str):
                item = tomlkit.item(value)
                table[name] = _MARK
                before, _, after = document.as_string().partition(f'"{_MARK}"')
                table[name] = item
                if file.text.startswith(before) and file.text.endswith(after):
                    end = len(file.text) - len(after)
                    yield Key(file, (*names, name), item.unwrap(), len(before), end)
