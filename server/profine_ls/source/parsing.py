"""Parses Python source, with size limits and readable errors."""

import ast
import gc
import re
import warnings
from typing import NoReturn

from profine_ls.errors import ProfineError
from profine_ls.source.text import SourceFile

MAX_SOURCE_BYTES = 2_000_000
MAX_NESTING = 250  # This counts levels of the syntax tree.

_LINE = re.compile(r"\bline (\d+)")


class InvalidSyntax(ProfineError):
    """The server's Python cannot parse the file, though a newer one might."""


def collect_garbage_rarely() -> None:
    """Make garbage collection rare, since it would scan the nodes of syntax trees repeatedly."""
    gc.set_threshold(100_000)


def refuse_oversized(path: str, size: int, max_bytes: int = MAX_SOURCE_BYTES) -> None:
    if size > max_bytes:
        limit = max_bytes // 1_000_000
        raise ProfineError(f"The file is larger than the {limit} MB that Profine analyses.", path)


def refuse_nesting(path: str) -> NoReturn:
    message = f"The code is nested too deeply to analyse (the limit is {MAX_NESTING} levels)."
    raise ProfineError(message, path)


def parse(source: SourceFile) -> ast.Module:
    refuse_oversized(source.path, len(source.text))
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.text)
    except SyntaxError as error:
        cause = _LINE.sub(lambda found: str(source.cell_line(int(found[1])) or found[0]), error.msg)
        raise source.blame(InvalidSyntax(f"Syntax error: {cause}"), error.lineno) from error
    except ValueError as error:
        raise ProfineError(f"This is not Python source: {error}", source.path) from error
    except (RecursionError, MemoryError):
        refuse_nesting(source.path)
