"""Finds the differences between two versions of a text."""

import difflib
import operator
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise, takewhile
from typing import NamedTuple

from profine_ls.source.text import Position, SourceFile, Span, split_lines

_IMPORT = re.compile(r"(import|from) \S")


class TextEdit(NamedTuple):
    span: Span
    text: str


def minimal_edits(before: SourceFile, after: SourceFile) -> list[TextEdit]:
    """Return edits of only the lines that changed, so that cursors and breakpoints stay put."""

    def start_of(index: int) -> Position:
        if index == len(before.lines) > 0 and not before.text.endswith(("\n", "\r")):
            return Position(index, len(before.lines[-1]))
        return Position(index + 1, 0)

    edits = []
    old = new = 0
    for old_start, new_start, size in matching_blocks(before.lines, after.lines):
        if (old, new) != (old_start, new_start):
            text = "".join(after.lines[new:new_start])
            edits.append(TextEdit(Span(start_of(old), start_of(old_start)), text))
        old, new = old_start + size, new_start + size
    return edits


def unchanged_lines(before: SourceFile, after: SourceFile) -> dict[int, int]:
    """Return the new number of each line that an edit left alone. One that it moved is absent."""
    old, new = ([line.rstrip("\r\n") for line in file.lines] for file in (before, after))
    return {
        old_start + offset: new_start + offset
        for old_start, new_start, size in matching_blocks(old, new)
        for offset in range(1, size + 1)
    }


def merged(base: SourceFile, ours: SourceFile, theirs: SourceFile) -> SourceFile | None:
    """Make the changes of `theirs` in `ours` too, or return None if both change a line."""
    if base.text == ours.text:
        return theirs
    kept, lines = unchanged_lines(base, ours), list(ours.lines)
    kept |= {0: 0, len(base.lines) + 1: len(lines) + 1}
    blocks = [block for block in matching_blocks(base.lines, theirs.lines) if block[2]]
    ends = [(0, 0, 0), *blocks, (len(base.lines), len(theirs.lines), 0)]
    for (old, new, size), (old_end, new_end, _) in reversed(list(pairwise(ends))):
        replaced, written = range(old + size + 1, old_end + 1), theirs.lines[new + size : new_end]
        if not replaced:  # Both may have added the same import.
            written = [line for line in written if not (_IMPORT.match(line) and line in ours.lines)]
        if replaced:
            start = kept.get(replaced[0], 0)
            if [kept.get(line) for line in replaced] != [*range(start, start + len(replaced))]:
                return None
            lines[start - 1 : start - 1 + len(replaced)] = written
        elif written and (old_end + 1 in kept or old_end in kept):
            start = kept[old_end + 1] - 1 if old_end + 1 in kept else kept[old_end]
            lines[start:start] = written
        elif written:
            return None
    return ours.with_text("".join(lines))


def restore_untouched_lines(original: str, normalized: str, edited: str) -> str:
    """Undo a tool's normalization of `original` wherever its edit left a line alone."""
    true_lines, old, new = map(split_lines, (original, normalized, edited))
    if original == normalized or len(true_lines) != len(old):
        return edited
    for old_start, new_start, size in list(matching_blocks(old, new)):
        new[new_start : new_start + size] = true_lines[old_start : old_start + size]
    if new and original.endswith("\r") and not new[-1].endswith(("\r", "\n")):
        new.append("\r")
    return "".join(new)


def unified_diff(before: Mapping[str, SourceFile], after: Mapping[str, SourceFile]) -> str:
    """Return a diff of the files in `after`, for reading. A notebook's shows its cells."""
    return "".join(
        _diff(before[path].parts() if path in before else {}, file.parts())
        for path, file in sorted(after.items())
    )


def patch(before: Mapping[str, SourceFile], after: Mapping[str, SourceFile]) -> bytes:
    """Return a patch of the files' own bytes, which `git apply` takes."""

    def stored(files: Mapping[str, SourceFile]) -> dict[str, str]:
        own = after.keys() & files.keys()
        return {path: files[path].encode().decode(errors="surrogateescape") for path in sorted(own)}

    return _diff(stored(before), stored(after)).encode(errors="surrogateescape")


def _diff(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    lines: list[str] = []
    for name in {**new, **old}:
        old_lines, new_lines = (split_lines(parts.get(name, "")) for parts in (old, new))
        old_name = f"a/{name}" if name in old else "/dev/null"
        lines += difflib.unified_diff(old_lines, new_lines, old_name, f"b/{name}")
    unended = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + unended for line in lines)


def matching_blocks(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    # difflib is quadratic, and most edits leave a long head and tail alone.
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    yield 0, 0, head
    middle = difflib.SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for old_start, new_start, size in middle.get_matching_blocks()[:-1]:
        yield head + old_start, head + new_start, size
    yield len(old) - tail, len(new) - tail, tail


def _common_length(first: list[str], second: list[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(operator.eq, first, second)))
