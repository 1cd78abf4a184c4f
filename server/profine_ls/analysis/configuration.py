"""The keys of the YAML, JSON and TOML files that a run read, with where each value is written."""

import contextlib
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import yaml

from profine_ls.analysis.python.program import Program
from profine_ls.errors import ProfineError
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile

_MAX_CHARACTERS = 100_000  # a larger file is data
_TOML_TABLE = re.compile(r"\s*\[([^\[\]]+)\]")
_TOML_SCALAR = re.compile(r"""\s*([\w.-]+)\s*=\s*("[^"]*"|'[^']*'|[\w.+-]+)\s*(#|$)""")

Value = bool | int | float | str | None


@dataclass(frozen=True)
class Key:
    file: SourceFile
    names: tuple[str, ...]  # from the top of the file
    value: Value
    start: int  # of the value, in the text
    end: int

    @property
    def line(self) -> int:
        return self.file.text.count("\n", 0, self.start) + 1

    @property
    def place(self) -> str:
        return f"{self.file.path}:{self.line}"


def configuration_keys(program: Program) -> list[Key]:
    """Those that hold one value, as the files are now."""
    return keys_in(program.project, program.run.facts.configuration if program.run else ())


def keys_in(project: Project, paths: Iterable[str]) -> list[Key]:
    keys: list[Key] = []
    for path in paths:
        # A file may be gone, or half typed.
        with contextlib.suppress(ProfineError, yaml.YAMLError, tomllib.TOMLDecodeError):
            if len((file := project.read(path)).text) <= _MAX_CHARACTERS:
                keys += list(_toml_keys(file) if path.endswith(".toml") else _yaml_keys(file))
    return keys


def _yaml_keys(file: SourceFile) -> Iterator[Key]:
    """JSON is YAML too, once its tabs are spaces."""
    loader = yaml.SafeLoader(file.text.replace("\t", " "))
    pending: list[tuple[tuple[str, ...], yaml.Node | None]] = [((), loader.get_single_node())]
    seen = set()
    for names, node in pending:
        if node in seen:  # through an alias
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
    table, offset = list[str](), 0
    for line in file.lines:
        if header := _TOML_TABLE.match(line):
            table = header[1].strip().split(".")
        elif found := _TOML_SCALAR.match(line):
            value = tomllib.loads(f"value = {found[2]}")["value"]
            names = (*table, *found[1].split("."))
            yield Key(file, names, value, offset + found.start(2), offset + found.end(2))
        offset += len(line)
