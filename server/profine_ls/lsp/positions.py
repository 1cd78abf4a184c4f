"""Converts Profine's positions to and from the client's, which may count UTF-8 or UTF-16 units."""

from lsprotocol import types

from profine_ls.source.text import Position, SourceFile, Span

_CODECS: dict[str, tuple[str, int]] = {"utf-8": ("utf-8", 1), "utf-32": ("utf-32-le", 4)}


class Columns:
    def __init__(self, encoding: str | None) -> None:
        self._codec, self._unit = _CODECS.get(encoding or "", ("utf-16-le", 2))

    def range(self, source: SourceFile, span: Span) -> types.Range:
        """Convert a span to the client's range, which in a notebook is relative to its cell."""
        return types.Range(self._position(source, span.start), self._position(source, span.end))

    def offset(self, source: SourceFile, position: types.Position) -> int:
        line = source.line(position.line + 1).encode(self._codec, "surrogatepass")
        before = line[: position.character * self._unit].decode(self._codec, "surrogatepass")
        return sum(map(len, source.lines[: position.line])) + len(before)

    def _position(self, source: SourceFile, position: Position) -> types.Position:
        position, line = source.as_typed(position)
        before = line[: position.column]
        units = len(before.encode(self._codec, "surrogatepass")) // self._unit
        return types.Position(position.line - 1, units)
