"""Finds the statements that an edit touched, and the lines that show each to have run."""

import ast

from profine_ls.source.edits import unchanged_lines
from profine_ls.source.parsing import parse
from profine_ls.source.statements import first_line, own_lines
from profine_ls.source.text import SourceFile

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
# These statements compute nothing, or are not meant to run.
_IDLE = ast.Pass | ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom | ast.Raise


def touched_statements(file: SourceFile, other: SourceFile) -> list[int]:
    """Return the first line of each statement in `file` that differs from `other`."""
    same = unchanged_lines(file, other)
    touched = set()
    for statement in _statements(file):
        if not all(line in same for line in _with_decorators(statement)):
            touched.add(statement.lineno)
    return sorted(touched)


def proving_lines(file: SourceFile) -> dict[int, range]:
    """Map each statement's first line to the lines of which one runs if the statement does."""
    found = {}
    for statement in _statements(file):
        is_function = isinstance(statement, _FUNCTIONS)
        lines = _with_decorators(statement)
        last = statement.end_lineno or statement.lineno
        body = range(min(lines.stop, last), last + 1)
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


def _with_decorators(statement: ast.stmt) -> range:
    return range(first_line(statement), own_lines(statement).stop)
