"""The statements that an edit touched, each with the lines that show it to have run."""

import ast

from profine_ls.source.edits import unchanged_lines
from profine_ls.source.parsing import parse
from profine_ls.source.text import SourceFile

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
# They compute nothing, or are not meant to run.
_IDLE = ast.Pass | ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom | ast.Raise


def touched_statements(file: SourceFile, other: SourceFile) -> list[int]:
    """The first lines of the statements in `file` that `other` does not have as they are."""
    same = unchanged_lines(file, other)
    touched = (s for s in _statements(file) if not all(line in same for line in _own_lines(s)))
    return sorted({statement.lineno for statement in touched})


def proving_lines(file: SourceFile) -> dict[int, range]:
    """By a statement's first line, the lines of which one runs if it does."""
    found = {}
    for statement in _statements(file):
        is_function = isinstance(statement, _FUNCTIONS)
        lines = _own_lines(statement)
        body = range(min(lines.stop, _last_line(statement)), _last_line(statement) + 1)
        found[statement.lineno] = body if is_function else lines
    return found


def _statements(file: SourceFile) -> list[ast.stmt]:
    nodes = ast.walk(parse(file))
    return [node for node in nodes if isinstance(node, ast.stmt) and not _is_idle(node)]


def _is_idle(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            return True
    return isinstance(statement, _IDLE)


def _own_lines(statement: ast.stmt) -> range:
    """Of a compound statement, the header."""
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
    body = getattr(statement, "body", None)
    last = max(statement.lineno, body[0].lineno - 1) if body else _last_line(statement)
    return range(first, last + 1)


def _last_line(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno
