"""Holds a file's text, split into lines as Python and editors split it."""

import ast
import io
import re
import tokenize
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from profine_ls.errors import ProfineError

Error = TypeVar("Error", bound=ProfineError)
# A path and a line number serve as a key. Users are shown a `Location`, which knows its cell.
FileLine = tuple[str, int]
Lines = frozenset[FileLine]

# str.splitlines also breaks at form feeds and U+2028, which would shift every later line.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Position(NamedTuple):
    line: int  # Lines count from 1.
    column: int  # Columns count code points from 0.


class Span(NamedTuple):
    start: Position
    end: Position


class CellLine(NamedTuple):
    cell: int  # Cells count from 1, and Markdown cells count too.
    line: int

    def __str__(self) -> str:
        return f"cell {self.cell}, line {self.line}"


def place_name(path: str, line: int, in_cell: CellLine | None) -> str:
    return f"{path}, {in_cell}" if in_cell else f"{path}:{line}"


def split_lines(text: str) -> list[str]:
    return _LINE.findall(text)


def printable(text: str) -> str:
    """Replace the control characters that a terminal would act on."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


@dataclass(frozen=True)
class SourceFile:
    """Holds a script. `Notebook` overrides whatever differs between its text and its file."""

    path: str  # This is relative to the project root, with forward slashes.
    text: str
    encoding: str = "utf-8"

    @classmethod
    def decode(cls, path: str, data: bytes) -> "SourceFile":
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
            return cls(path, data.decode(encoding), encoding)
        except (SyntaxError, UnicodeDecodeError, LookupError) as error:
            raise ProfineError(f"Python cannot decode this file: {error}", path) from error

    @classmethod
    def from_buffer(cls, path: str, text: str) -> "SourceFile":
        """Wrap an editor's text, which will be written in the encoding that it declares."""
        text = text.removeprefix("\ufeff")
        head = io.BytesIO(text[:1000].encode("ascii", "ignore"))
        try:
            return cls(path, text, tokenize.detect_encoding(head.readline)[0])
        except SyntaxError:
            return cls(path, text)

    def encode(self) -> bytes:
        try:
            return self.text.encode(self.encoding)
        except UnicodeEncodeError as error:
            line = len(split_lines(self.text[: error.start + 1]))
            message = f"This line cannot be written as {self.encoding}."
            raise ProfineError(message, self.path, line) from error

    def program(self) -> bytes:
        """Return the bytes that Python is given to run."""
        return self.encode()

    def only_code(self) -> "SourceFile":
        """Return the file without a notebook's outputs and prose."""
        return self

    def preview(self) -> str:
        """Return all of the code as the user wrote it."""
        return self.text

    def parts(self) -> dict[str, str]:
        """Return the pieces that the user edits (a file, or cells), by their names in a diff."""
        return {self.path: self.text}

    def cell_line(self, line: int) -> CellLine | None:
        return None

    def as_typed(self, position: Position) -> tuple[Position, str]:
        """Return the position within its file or cell, and the line that the user sees there."""
        return position, self.line(position.line)

    def line_label(self, line: int) -> str:
        """Return the label that stands beside a line in a listing."""
        return str(line)

    def place(self, line: int) -> str:
        return place_name(self.path, line, self.cell_line(line))

    def blame(self, error: Error, line: int | None) -> Error:
        """Point an error at one of this file's lines, and return it."""
        error.file, error.line = self.path, line
        error.place = self.place(line) if line and self.cell_line(line) else None
        return error

    def with_text(self, text: str) -> "SourceFile":
        return SourceFile(self.path, text, self.encoding)

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    def line(self, number: int) -> str:
        """Return a line without its ending, or an empty string if there is no such line."""
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""

    def line_span(self, number: int) -> Span:
        text = self.line(number)
        indent = len(text) - len(text.lstrip())
        return Span(Position(number, indent), Position(number, len(text)))

    def span(self, node: ast.expr | ast.stmt) -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return Span(
            self._from_bytes(node.lineno, node.col_offset),
            self._from_bytes(node.end_lineno, node.end_col_offset),
        )

    def segment(self, node: ast.expr | ast.stmt) -> str:
        start, end = self.span(node)
        lines = self.lines[start.line - 1 : end.line]
        lines[-1] = lines[-1][: end.column]
        lines[0] = lines[0][start.column :]
        return "".join(lines)

    def _from_bytes(self, line: int, byte_column: int) -> Position:
        return Position(line, len(self.line(line).encode()[:byte_column].decode()))
