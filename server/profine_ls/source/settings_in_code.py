"""Numbers that an edit changed by name, and the lines that would have to run to use them."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from profine_ls.errors import ProfineError
from profine_ls.source.parsing import parse
from profine_ls.source.statements import acting_lines, is_inert
from profine_ls.source.text import SourceFile

_NUMBER = r"(?P<value>-?[\d.][\w.+-]*)"
# `name = 1`, `name: int = 1`, `name: 1` and `"name": 1`, alone on their line; and a flag's default.
_SETTINGS = (
    re.compile(
        rf"""\s*(\w+\.)*["']?(?P<name>\w+)["']?\s*(:\s*\w+\s*=|[:=])\s*{_NUMBER},?\s*(#|$)"""
    ),
    re.compile(rf""".*add_argument\(.*?["']--(?P<name>[\w-]+)["'].*\bdefault={_NUMBER}"""),
)


def retuned_names(before: SourceFile, after: SourceFile) -> set[str]:
    old, new = (set(_settings(file)) for file in (before, after))
    return {name for name, _ in old - new} & {name for name, _ in new - old}


def lines_using(name: str, file: SourceFile) -> Iterator[int]:
    with suppress(ProfineError):  # a file that does not parse fails the run, or is never imported
        for statement in ast.walk(parse(file)) if name in file.text else ():
            if not isinstance(statement, ast.stmt) or is_inert(statement):
                continue
            if any(_is_use(node, name) for node in _own_nodes(statement)):
                yield from acting_lines(statement)


def _settings(file: SourceFile) -> Iterator[tuple[str, str]]:
    for line in file.lines:
        if found := next(filter(None, (pattern.match(line[:300]) for pattern in _SETTINGS)), None):
            yield found["name"].replace("-", "_"), found["value"]


def _own_nodes(statement: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt):
            yield child
            yield from _own_nodes(child)


def _is_use(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Name(id=used, ctx=ast.Load()) | ast.Attribute(attr=used, ctx=ast.Load()):
            return used == name
        case ast.Subscript(slice=ast.Constant(value=key), ctx=ast.Load()):
            return key == name
    return False
