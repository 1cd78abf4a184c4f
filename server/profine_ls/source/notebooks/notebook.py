"""Presents a notebook as one script.

In its text, each Python cell follows a heading such as `"cell 4"`. A heading is a statement and not
a comment, so that a fix puts new code into the cell of the statement that it belongs to.
"""

import bisect
import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from profine_ls.errors import ProfineError
from profine_ls.source.edits import restore_untouched_lines
from profine_ls.source.notebooks.document import Cell, new_document, read_document, with_cell_texts
from profine_ls.source.notebooks.magics import Magic, Translation, translate
from profine_ls.source.text import CellLine, Position, SourceFile, split_lines

SUFFIX = ".ipynb"
MAX_NOTEBOOK_BYTES = 200_000_000

_FUTURE = re.compile(r"from __future__ import \w+(?:, *\w+)*")
_START = "import _profine_probe.notebook as __notebook__; __notebook__.start(globals())"


def is_notebook(path: str) -> bool:
    return path.endswith(SUFFIX)


@dataclass(frozen=True)
class Notebook(SourceFile):
    cells: tuple[Cell, ...] = ()
    kernel: str | None = field(default=None, compare=False)
    # This is the JSON that was read. It is None if only the cells are known.
    document: str | None = field(default=None, compare=False, repr=False)

    @classmethod
    def decode(cls, path: str, data: bytes) -> "Notebook":
        encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            document = data.decode(encoding)
        except UnicodeDecodeError as error:
            raise ProfineError("The notebook is broken: it is not UTF-8.", path) from error
        cells, kernel = read_document(path, document)
        return cls(path, _script_of(cells), encoding, cells, kernel, document)

    @classmethod
    def from_cells(cls, path: str, cells: Sequence[Cell]) -> "Notebook":
        return cls(path, _script_of(cells), cells=tuple(cells))

    def encode(self) -> bytes:
        # Half of a surrogate pair becomes the escape that JSON has for it.
        return (self.document or new_document(self.cells)).encode(self.encoding, "backslashreplace")

    def only_code(self) -> "Notebook":
        return replace(self, document=None)

    def preview(self) -> str:
        return "\n".join(f"# %% cell {n}\n{self.cells[n - 1].text}\n" for n in self._headings)

    def parts(self) -> dict[str, str]:
        return {f"{self.path}:cell {n}": f"{self.cells[n - 1].text}\n" for n in self._headings}

    def program(self) -> bytes:
        """Return the script to run, whose lines have the same numbers as those of the text."""
        lines, futures = list(self.lines), []
        for line in self._headings.values():
            lines[line - 1] = "__notebook__.next_cell()\n"
        for line, magic in self._magics():
            if magic.is_carried_out:
                call = f"__notebook__.run({magic.command!r}, {magic.body!r})"
                lines[line - 1] = f"{magic.before}{call}\n"
        for index, text in enumerate(lines):
            if future := _FUTURE.match(text):  # A script allows these only at its top.
                futures.append(future[0])
                lines[index] = f"pass{text[future.end() :]}"
        first = "; ".join([*futures, _START])
        return "".join([f"{first}\n", *lines[1:]]).encode(errors="backslashreplace")

    def skipped_magics(self) -> Iterator[tuple[int, str]]:
        """Yield the line and the command of each magic that a run leaves out."""
        for line, magic in self._magics():
            if magic.is_skipped:
                yield line, magic.command

    def with_text(self, text: str) -> "Notebook":
        """Return the edited notebook. Refuse an edit across cells, or one that changes a magic."""
        changed = {}
        for number, code in self._cells_of(text):
            old = self.cells[number - 1].text
            if code != "".join(_translated(old).lines):
                changed[number] = self._edited_cell(number, code)
        cells = tuple(c._replace(text=changed.get(n, c.text)) for n, c in enumerate(self.cells, 1))
        document = with_cell_texts(self.document, changed) if self.document else None
        return replace(self, text=_script_of(cells), cells=cells, document=document)

    def cell_line(self, line: int) -> CellLine | None:
        if not self._headings:
            return None
        index = bisect.bisect(list(self._headings.values()), line)
        number, heading = list(self._headings.items())[max(0, index - 1)]
        return CellLine(number, max(1, line - heading))

    def line_label(self, line: int) -> str:
        place = self.cell_line(line)
        return f"{place.cell}:{place.line}" if place and line in self.cell_lines(place.cell) else ""

    def cell_lines(self, number: int) -> range:
        """Return a cell's lines in the text. The range is empty unless the cell holds Python."""
        if number not in self._headings:
            return range(0)
        start = self._headings[number] + 1
        return range(start, start + len(_translated(self.cells[number - 1].text).lines))

    def as_typed(self, position: Position) -> tuple[Position, str]:
        if (place := self.cell_line(position.line)) is None:
            return super().as_typed(position)
        typed = self.cell_source(place.cell).line(place.line)
        # What stands before the code, such as `%time`, is not in the text.
        code = self.line(position.line).lstrip()
        shift = len(typed) - len(self.line(position.line)) if typed.endswith(code) else 0
        return Position(place.line, min(len(typed), position.column + shift)), typed

    def cell_source(self, number: int) -> SourceFile:
        return SourceFile(self.path, self.cells[number - 1].text)

    @cached_property
    def _headings(self) -> dict[int, int]:
        """Map the number of each Python cell to the line of its heading."""
        headings, line = {}, 1
        for number, cell in enumerate(self.cells, 1):
            if cell.is_python:
                headings[number] = line
                line += 1 + len(_translated(cell.text).lines)
        return headings

    def _magics(self) -> Iterator[tuple[int, Magic]]:
        for number, heading in self._headings.items():
            for magic in _translated(self.cells[number - 1].text).magics:
                yield heading + magic.line, magic

    def _cells_of(self, text: str) -> Iterator[tuple[int, str]]:
        lines, headings = split_lines(text), [_heading(number) for number in self._headings]
        known = set(headings)
        starts = [index for index, line in enumerate(lines) if line in known]
        if [lines[index] for index in starts] != headings or starts[:1] != [0]:
            raise ProfineError("The edit would reach from one cell into another.", self.path)
        for number, start, end in zip(self._headings, starts, [*starts[1:], None], strict=True):
            yield number, "".join(lines[start + 1 : end])

    def _edited_cell(self, number: int, code: str) -> str:
        old = self.cells[number - 1].text
        before = _translated(old)
        text = restore_untouched_lines(f"{old}\n", "".join(before.lines), code).removesuffix("\n")
        after = _translated(text)
        commands = [[(m.command, m.body) for m in side.magics] for side in (before, after)]
        if "".join(after.lines) != (code or "\n") or commands[0] != commands[1]:
            error = ProfineError("The edit would change a line that is not plain Python.")
            raise self.blame(error, self._headings[number] + 1)
        return text


def _heading(number: int) -> str:
    return f'"cell {number}"\n'


def _translated(cell_text: str) -> Translation:
    return translate(f"{cell_text}\n")


def _script_of(cells: Sequence[Cell]) -> str:
    return "".join(
        _heading(number) + "".join(_translated(cell.text).lines)
        for number, cell in enumerate(cells, 1)
        if cell.is_python
    )
