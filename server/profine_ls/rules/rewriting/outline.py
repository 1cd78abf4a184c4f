"""Hides from libcst the statements that a fix is far from, since it takes 1 ms for each line."""

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby

from profine_ls.rules.base import Fix, Module

_MIN_HIDDEN_LINES = 50
_MARK = "_hidden_by_profine"


def outline(module: Module, fix: Fix) -> str:
    """Return the text with each hidden stretch as one string of as many lines, all distinct."""
    lines = list(module.source.lines)
    touched = {line for node in (*fix.beside, *fix.rewritten) for line in _lines_of(node)}
    for first, last in _stretches(module.tree.body, touched):
        numbers = range(_lines_of(first).start, _lines_of(last).stop)
        if len(numbers) >= _MIN_HIDDEN_LINES:
            start = lines[numbers[0] - 1]
            indent, ending = start[: first.col_offset], start[len(start.rstrip("\r\n")) :]
            lines[numbers[0] - 1 : numbers[-1]] = [
                f'{indent}{_MARK}_{numbers[0]} = """{ending}',
                *(f"{_MARK} {number}{ending}" for number in numbers[1:-1]),
                f'{_MARK} {numbers[-1]}"""{ending}',
            ]
    return "".join(lines)


def shows_hidden_lines(text: str) -> bool:
    return _MARK in text


def _stretches(body: Sequence[ast.stmt], touched: set[int]) -> Iterator[tuple[ast.stmt, ast.stmt]]:
    """Yield the stretches to hide. Imports, edited statements and their neighbours stay."""
    needed = [
        isinstance(node, ast.Import | ast.ImportFrom) or not touched.isdisjoint(_lines_of(node))
        for node in body
    ]
    for node in body:
        is_opened = node.lineno not in touched and not touched.isdisjoint(_lines_of(node))
        if isinstance(node, ast.ClassDef) and is_opened:
            yield from _stretches(node.body, touched)

    def can_hide(index: int) -> bool:
        before, own, after = map(_lines_of, body[index - 1 : index + 2])
        has_own_lines = before.stop <= own.start and own.stop <= after.start
        return has_own_lines and not any(needed[index - 1 : index + 2])

    for is_hidden, group in groupby(range(2, len(body) - 1), can_hide):
        if is_hidden:
            indices = list(group)
            yield body[indices[0]], body[indices[-1]]


def _lines_of(node: ast.stmt | ast.expr) -> range:
    start = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return range(start, (node.end_lineno or start) + 1)
