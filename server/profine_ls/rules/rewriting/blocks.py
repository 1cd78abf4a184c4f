"""Inserts, removes and wraps the statements of a block."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst
import libcst.matchers as m

from profine_ls.rules.base import Fix
from profine_ls.rules.rewriting.comments import as_lines, comments_in, joined
from profine_ls.source.text import Position, SourceFile

Line = cst.SimpleStatementLine | cst.BaseCompoundStatement

_PLACEHOLDER = m.SimpleStatementLine([m.Expr(m.Ellipsis())])


class BlockEdits:
    """This holds a fix's edits of whole statements, each known by where it starts."""

    def __init__(self, source: SourceFile, fix: Fix) -> None:
        def start(node: ast.stmt) -> Position:
            return source.span(node).start

        self._removals = set(map(start, fix.removals))
        self._moved = set(map(start, fix.moved))
        self._unwrapped = set(map(start, fix.unwrapped_blocks))
        self._before = {start(node): code for node, code in fix.before.items()}
        self._after = {start(node): code for node, code in fix.after.items()}
        self._wraps = {start(group[-1]): (start(group[0]), c) for group, c in fix.wraps.items()}
        self._rewritten_lines = {node.lineno for node in fix.replacements}
        self.targets = {
            *self._removals,
            *self._moved,
            *self._unwrapped,
            *self._before,
            *self._after,
        }
        self.targets |= {*self._wraps, *(first for first, _ in self._wraps.values())}

    def applied(self, block: Any, starts: Mapping[cst.CSTNode, Position]) -> Any:
        """Return the edited block. Comments of removed lines move to the next line that stays."""
        body: list[Line] = []
        carried: list[cst.EmptyLine] = []
        indices: dict[Position | None, int] = {}
        for line in block.body:
            start = starts.get(line)
            leading = joined(carried, line.leading_lines)
            if start and start.line in self._rewritten_lines and any(c.comment for c in carried):
                # It does the work of the removed lines, so their comments become its own.
                leading = [own for n, own in enumerate(leading) if own.comment or n == 0]
            lines, carried = self._in_place_of(line.with_changes(leading_lines=leading), start)
            body += lines
            indices[start] = len(body) - 1
            if start in self._wraps:
                first, code = self._wraps[start]
                body[indices[first] :] = _wrapped(body[indices[first] :], code)
            body += _parse(self._after[start]) if start in self._after else []
        while carried and carried[-1].comment is None:
            carried.pop()
        return block.with_changes(body=body, footer=[*carried, *block.footer])

    def _in_place_of(
        self, line: Any, start: Position | None
    ) -> tuple[list[Line], list[cst.EmptyLine]]:
        """Return the lines that replace one, and the comments that still need a line."""
        code = self._before.get(start, "") if start else ""
        new = _parse(code) if code else []
        if start in self._moved:
            return _below(line.leading_lines, new), []
        if start in self._removals:
            inner = comments_in(line.with_changes(leading_lines=[]))
            leading = [*line.leading_lines, *as_lines(inner)]
            return (_below(leading, new), []) if new else ([], leading)
        if start in self._unwrapped:
            block = _indented(line.body)
            header = comments_in(line.with_changes(leading_lines=[], body=cst.IndentedBlock([])))
            leading = [*line.leading_lines, *as_lines([*header, *comments_in(block.header)])]
            return _below(leading, block.body), list(block.footer)
        blank = [gap for gap in line.leading_lines[:1] if gap.comment is None]
        if new and len(line.leading_lines) == len(blank):
            line = line.with_changes(leading_lines=[])
        if new and (gap := _blank_lines_after(code)):
            comments = [own for own in line.leading_lines if own.comment is not None]
            line = line.with_changes(leading_lines=[*gap, *comments])
        return [*_below(blank, new), line], []


def split_statements(line: Any) -> list[cst.SimpleStatementLine]:
    """Split `a; b` into two lines."""
    *first, last = (
        cst.SimpleStatementLine([statement.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])
        for statement in line.body
    )
    lines = [*first, last.with_changes(trailing_whitespace=line.trailing_whitespace)]
    return [lines[0].with_changes(leading_lines=getattr(line, "leading_lines", [])), *lines[1:]]


def _indented(body: cst.BaseSuite) -> cst.IndentedBlock:
    return (
        body if isinstance(body, cst.IndentedBlock) else cst.IndentedBlock(split_statements(body))
    )


class _BareBlankLines(cst.CSTTransformer):
    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        is_blank = isinstance(updated_node, cst.EmptyLine) and updated_node.comment is None
        return updated_node.with_changes(indent=False) if is_blank else updated_node


def _parse(code: str) -> list[Line]:
    parsed = cst.parse_module(code).visit(_BareBlankLines())
    return _below(parsed.header, parsed.body)


def _blank_lines_after(code: str) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(indent=False)] * (len(code) - len(code.rstrip("\n")) - 1)


def _below(leading: Sequence[cst.EmptyLine], lines: Sequence[Any]) -> list[Line]:
    above = [
        line.with_changes(leading_lines=joined(leading, line.leading_lines)) for line in lines[:1]
    ]
    return [*above, *lines[1:]]


def _wrapped(lines: Sequence[Line], code: str) -> list[Line]:
    wrapper: Any = _parse(code)[0]
    inner = [lines[0].with_changes(leading_lines=[]), *lines[1:]]
    body = [
        line
        for own in wrapper.body.body
        for line in (inner if m.matches(own, _PLACEHOLDER) else [own])
    ]
    wrapper = wrapper.with_changes(body=wrapper.body.with_changes(body=body))
    return _below(lines[0].leading_lines, [wrapper])
