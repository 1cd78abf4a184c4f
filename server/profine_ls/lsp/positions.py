"""Between Profine's positions and the client's, whose columns may be UTF-8 or UTF-16 units."""

from lsprotocol import types

from profine_ls.source.text import Position, SourceFile, Span

_CODECS: dict[str, tuple[str, int]] = {"utf-8": ("utf-8", 1), "utf-32": ("utf-32-le", 4)}


class Columns:
    def __init__(self, encoding: str | None) -> None:
        self._codec, self._unit = _CODECS.get(encoding or "", ("utf-16-le", 2))

    def range(self, source: SourceFile, span: Span) -> types.Range:
        return types.Range(self._position(source, span.start), self._position(source, span.end))

    def _position(self, source: SourceFile, position: Position) -> types.Position:
        before = source.line(position.line)[: position.column]
        units = len(before.encode(self._codec, "surrogatepass")) // self._unit
        return types.Position(position.line - 1, units)
