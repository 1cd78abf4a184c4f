"""Defines a transformation, and the changes of text that it is made of."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from profine_ls.analysis.python.module import Module
from profine_ls.probe.wire.shadows import Calls
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import Rule
from profine_ls.source.statements import first_line
from profine_ls.source.text import Position, SourceFile, Span


class Splice(NamedTuple):
    span: Span
    text: str


class HotCode(NamedTuple):
    module: Module
    statement: ast.stmt  # This is a function, or a statement outside any.
    calls: Calls | None  # Without them, a transformation goes by the code alone.


@dataclass(frozen=True, kw_only=True)
class Transformation(Rule):
    """It finds nothing by itself. The search asks it about whatever code is hot."""

    # It yields alternatives. Asked without calls, it yields any that calls could bear out.
    write: Callable[[HotCode], Iterator[list[Splice]]]
    # If it speeds up more than the code that it edits, this gives the share of the step at stake.
    saving: Callable[[ProfileRecord], float] | None = None


def spliced(source: SourceFile, splices: Sequence[Splice]) -> SourceFile:
    def offset(position: Position) -> int:
        return sum(map(len, source.lines[: position.line - 1])) + position.column

    ending = source.lines[0][len(source.line(1)) :] or "\n"
    text = source.text
    for span, new in sorted(splices, key=lambda splice: splice.span, reverse=True):
        new = new.replace("\r\n", "\n").replace("\n", ending)
        text = text[: offset(span.start)] + new + text[offset(span.end) :]
    return source.with_text(text)


def replacing(module: Module, node: ast.expr | ast.stmt, text: str) -> Splice:
    return Splice(module.source.span(node), text)


def before(module: Module, statement: ast.stmt, *lines: str) -> Splice:
    start, indent = Position(first_line(statement), 0), indent_of(module, statement)
    return Splice(Span(start, start), "".join(f"{indent}{line}\n" for line in lines))


def after(module: Module, statement: ast.stmt, line: str) -> Splice:
    last = statement.end_lineno or statement.lineno
    end = Position(last, len(module.source.line(last)))
    return Splice(Span(end, end), f"\n{indent_of(module, statement)}{line}")


def importing(module: Module, library: str) -> list[Splice]:
    """Import a library under its own name, unless the file has done that."""
    imports = [s for s in module.tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
    named = (alias for each in imports if isinstance(each, ast.Import) for alias in each.names)
    if any(not alias.asname and alias.name.partition(".")[0] == library for alias in named):
        return []
    later = (each for each in imports if getattr(each, "module", "") != "__future__")
    return [before(module, next(later, module.tree.body[-1]), f"import {library}")]


def indent_of(module: Module, statement: ast.stmt) -> str:
    line = module.source.line(statement.lineno)
    return line[: len(line) - len(line.lstrip())]


def new_name(module: Module, wanted: str) -> str:
    return new_name(module, f"{wanted}_") if module.is_name_used(wanted) else wanted
