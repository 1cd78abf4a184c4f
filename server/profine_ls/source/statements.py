"""Finds the statements that differ between two versions of a file, whatever their layout."""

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
    text: str  # For a compound statement, this is only the header.
    lines: range
    acting_lines: range


class Difference(NamedTuple):
    before: list[int]
    after: list[int]


def differences(before: SourceFile, after: SourceFile) -> Iterator[Difference]:
    """Yield each group of changed statements within one function.

    Logging does not count, and neither does a function that was removed as a whole.
    """
    old, new = (list(_statements(parse(file), "")) for file in (before, after))
    scopes = {statement.scope for statement in new}
    matcher = difflib.SequenceMatcher(None, [s[:2] for s in old], [s[:2] for s in new], False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        sides = [
            *((s, 0) for s in old[old_start:old_end]),
            *((s, 1) for s in new[new_start:new_end]),
        ]
        sides.sort(key=lambda item: item[0].scope)
        for scope, members in groupby(sides, lambda item: item[0].scope):
            difference = Difference([], [])
            changed = list(members)
            is_rewritten = sorted(side for _, side in changed) == [0, 1]
            for statement, side in changed:
                difference[side].extend(statement.acting_lines if is_rewritten else statement.lines)
            if scope in scopes:
                yield difference


def lines_beside(file: SourceFile, line: int) -> list[int]:
    """Return the lines of the other statements in the same block as the one on this line."""
    blocks = (getattr(node, name, []) for node in ast.walk(parse(file)) for name in _BLOCKS)
    for block in (block for block in blocks if isinstance(block, list)):
        if any(getattr(statement, "lineno", None) == line for statement in block):
            acting = (s for s in block if isinstance(s, ast.stmt) and not _is_only_declared(s))
            return [n for s in acting if s.lineno != line for n in own_lines(s)]
    return []


def _is_only_declared(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Global | ast.Nonlocal)


def _statements(node: ast.AST, scope: str) -> Iterator[Statement]:
    for child in (inner for name in _BLOCKS for inner in getattr(node, name, [])):
        if isinstance(child, _DEFINITIONS):
            # A changed signature is tested when the body runs, not when it is defined.
            own = f"{scope}.{child.name}"
            lines = range(child.body[0].lineno, (child.end_lineno or 0) + 1)
            yield Statement(own, _text(child), lines, lines)
            yield from _statements(child, own)
            continue
        if isinstance(child, ast.stmt) and not is_inert(child):
            yield Statement(scope, _text(child), own_lines(child), acting_lines(child))
        yield from _statements(child, scope)


def acting_lines(statement: ast.stmt) -> range:
    """Return the lines of which one runs if the statement has an effect.

    For an `if` without `else` these are its body, since a condition that never holds tests nothing.
    """
    if isinstance(statement, ast.If) and not statement.orelse:
        acting = [s for s in statement.body if not (is_inert(s) or isinstance(s, ast.Raise))]
        if acting:
            return range(acting[0].lineno, (statement.end_lineno or 0) + 1)
    return own_lines(statement)


def words_in(*nodes: ast.AST) -> set[str]:
    """Return every name and attribute in the nodes."""
    inner = (each for node in nodes for each in ast.walk(node))
    return {getattr(each, "id", getattr(each, "attr", "")) for each in inner} - {""}


def first_line(statement: ast.stmt) -> int:
    """Return the line on which a statement begins, counting its decorators."""
    return min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])


def own_lines(statement: ast.stmt) -> range:
    """Return a statement's lines, without the decorators and the body of a compound one."""
    body = getattr(statement, "body", None)
    end = body[0].lineno - 1 if body else statement.end_lineno or 0
    return range(statement.lineno, max(statement.lineno, end) + 1)


def is_inert(statement: ast.stmt) -> bool:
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
