"""Which statements differ between two versions of a file, whatever their layout."""

import ast
import copy
import difflib
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from profine_ls.source.parsing import parse
from profine_ls.source.text import SourceFile

_LOGGING = re.compile(
    r"(print|(\w+\.)*(log\w*\.\w+|log|add_scalars?|set_postfix|set_description))\("
)
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Statement(NamedTuple):
    scope: str
    text: str  # of a compound statement, the header
    lines: range


class Difference(NamedTuple):
    before: list[int]
    after: list[int]


def differences(before: SourceFile, after: SourceFile) -> Iterator[Difference]:
    """Runs of changed statements within one function. Logging and whole removals do not count."""
    old, new = (list(_statements(parse(file), "")) for file in (before, after))
    scopes = {statement.scope for statement in new}
    matcher = difflib.SequenceMatcher(None, [s[:2] for s in old], [s[:2] for s in new], False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        sides = [
            *((s, 0) for s in old[old_start:old_end]),
            *((s, 1) for s in new[new_start:new_end]),
        ]
        sides.sort(key=lambda item: item[0].scope)
        for scope, members in groupby(sides if tag != "equal" else [], lambda item: item[0].scope):
            difference = Difference([], [])
            for statement, side in members:
                difference[side].extend(statement.lines)
            if scope in scopes:
                yield difference


def _statements(node: ast.AST, scope: str) -> Iterator[Statement]:
    for child in (inner for name in _BLOCKS for inner in getattr(node, name, [])):
        if isinstance(child, _DEFINITIONS):
            # A changed signature is tested when the body runs, not when it is defined.
            own = f"{scope}.{child.name}"
            lines = range(child.body[0].lineno, (child.end_lineno or 0) + 1)
            yield Statement(own, _text(child), lines)
            yield from _statements(child, own)
            continue
        if isinstance(child, ast.stmt) and not _is_inert(child):
            body = getattr(child, "body", None)
            end = body[0].lineno - 1 if body else child.end_lineno or 0
            yield Statement(scope, _text(child), range(child.lineno, max(child.lineno, end) + 1))
        yield from _statements(child, scope)


def _is_inert(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant) or bool(
            _LOGGING.match(ast.unparse(statement))
        )
    return isinstance(statement, ast.Pass | ast.Global | ast.Nonlocal)


def _text(statement: ast.stmt) -> str:
    header = copy.copy(statement)
    for name in filter(vars(header).__contains__, _BLOCKS):
        setattr(header, name, [])
    # Reading a number out of a tensor later gives the same number.
    return re.sub(r"\bfloat\((\w+)\)|\b(\w+)\.item\(\)", r"\1\2", ast.unparse(header))
