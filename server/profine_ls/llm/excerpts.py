"""Chooses the code for a prompt: around the costliest lines first, while there is room."""

import ast
from collections.abc import Iterator, Sequence

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.masking import Mask
from profine_ls.records.base import Location
from profine_ls.source.parsing import parse
from profine_ls.source.project import Files
from profine_ls.source.statements import first_line
from profine_ls.source.text import SourceFile

_NEIGHBOURS = 4
_LINE_OVERHEAD, _FILE_OVERHEAD = 10, 30  # Line numbers and tags take this many characters.


class Excerpts:
    """Holds the lines that a model is shown, with their secrets masked."""

    def __init__(
        self,
        files: Files,
        places: Sequence[Location],
        room: int,
        mask: Mask,
        only_places: bool = False,
    ) -> None:
        """Fill `room` characters with code from `places` and then `files`, each in its order."""
        self.files, self._room, self._mask = files, room, mask
        self._masked: dict[str, SourceFile] = {}
        self._trees: dict[str, list[ast.stmt]] = {}
        self._shown: dict[str, set[int]] = {}
        for place in (place for place in places if place.file in files):
            self._take_around(place)
        for path, file in () if only_places else files.items():
            if self._room > _FILE_OVERHEAD and not self._take(path, 1, len(file.lines)):
                self._take_parts(path, self._tree(path))

    @property
    def paths(self) -> list[str]:
        return list(self._shown)

    def shows(self, path: str, line: int) -> bool:
        return line in self._shown.get(path, ())

    def __str__(self) -> str:
        return "\n".join(text for path in self._shown for text in self._listing(path))

    def _listing(self, path: str) -> Iterator[str]:
        file, previous = self._masked[path], 0
        yield f'<file path="{path}">'
        for line in sorted(self._shown[path]):
            if line > previous + 1:
                yield "..."
            yield f"{line}|{file.line(line)}"
            previous = line
        if previous < len(file.lines):
            yield "..."
        yield "</file>"

    def _take_around(self, place: Location) -> None:
        path, line = place.file, place.line
        self._take(path, line, line)
        self._take(path, line - _NEIGHBOURS, line + _NEIGHBOURS)
        for statement in _enclosing(self._tree(path), line)[::-1]:
            self._take(path, *_extent(statement))
        for statement in self._tree(path):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._take(path, *_extent(statement))

    def _take_parts(self, path: str, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            first, last = _extent(statement)
            body = getattr(statement, "body", [])
            is_whole = self._take(path, first, last)
            if not is_whole and body and self._take(path, first, body[0].lineno - 1):
                self._take_parts(path, body)

    def _take(self, path: str, first: int, last: int) -> bool:
        if path not in self._masked:
            self._masked[path] = self.files[path].with_text(self._mask(self.files[path].text))
        file = self._masked[path]
        wanted = range(max(1, first), min(last, len(file.lines)) + 1)
        new = [line for line in wanted if not self.shows(path, line)]
        size = sum(len(file.line(line)) + _LINE_OVERHEAD for line in new)
        if path not in self._shown:
            size += len(path) + _FILE_OVERHEAD
        if size > self._room:
            return False
        if new:
            self._room -= size
            self._shown.setdefault(path, set()).update(new)
        return True

    def _tree(self, path: str) -> list[ast.stmt]:
        if path not in self._trees:
            try:
                self._trees[path] = parse(self.files[path]).body
            except ProfineError:
                self._trees[path] = []
        return self._trees[path]


def _enclosing(statements: Sequence[ast.stmt], line: int) -> list[ast.stmt]:
    """Return the statements that contain a line, the outermost first."""
    outer = (s for s in statements if _extent(s)[0] <= line <= _extent(s)[1])
    inner = (node for s in outer for node in ast.walk(s) if isinstance(node, ast.stmt))
    return [s for s in inner if _extent(s)[0] <= line <= _extent(s)[1]]


def _extent(statement: ast.stmt) -> tuple[int, int]:
    first = first_line(statement)
    return first, statement.end_lineno or first
