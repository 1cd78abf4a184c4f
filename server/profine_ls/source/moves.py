"""Follows code from one version of a project to another, also where it has moved."""

import bisect
import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from profine_ls.source.edits import matching_blocks
from profine_ls.source.project import Files
from profine_ls.source.text import FileLine, SourceFile

# A rewritten line must be this similar to one between the same neighbours, or to one elsewhere.
_SIMILAR_IN_PLACE, _SIMILAR_ELSEWHERE = 0.5, 0.7
_MAX_COMPARED = 200  # This limits the lines, and the characters of each.
_MIN_MOVED = 2  # A single line may be the same as an unrelated one, as `return x` often is.
_DEFINITION = re.compile(r"(?:async +)?(?:def|class) +(\w+)")


def matched(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Pair the indices of equal texts: first those in order, and then blocks that moved."""
    return _with_moved_blocks(old, new, _paired(old, new, range(len(old)), range(len(new)), 1))


@lru_cache(maxsize=64)
def same_lines(before: SourceFile, after: SourceFile) -> dict[int, int]:
    """Return the new number of each line whose text and indentation are as they were.

    A line stays with its function, wherever that has gone, although another may have its twin.
    """
    old, new = ([line.rstrip("\r\n") for line in file.lines] for file in (before, after))
    scopes = _scopes(old), _scopes(new)
    common = set(scopes[0]) & set(scopes[1])  # A function that was renamed has no name to go by.
    old_keys, new_keys = (
        [f"{scope * (scope in common)} {text}" if text.strip() else text for scope, text in both]
        for both in (zip(scopes[0], old, strict=True), zip(scopes[1], new, strict=True))
    )
    pairs = matched(old_keys, new_keys)
    taken, counts = set(pairs.values()), Counter(old_keys) + Counter(new_keys)
    free = {key: index for index, key in enumerate(new_keys) if index not in taken}
    pairs |= {i: free[key] for i, key in enumerate(old_keys) if key in free and counts[key] == 2}
    return {first + 1: second + 1 for first, second in _with_moved_blocks(old, new, pairs).items()}


def _with_moved_blocks(
    old: Sequence[str], new: Sequence[str], pairs: dict[int, int]
) -> dict[int, int]:
    while True:
        taken = set(pairs.values())
        left = [i for i, text in enumerate(old) if i not in pairs and text.strip()]
        right = [i for i, text in enumerate(new) if i not in taken and text.strip()]
        if not (found := _paired(old, new, left, right, _MIN_MOVED)):
            return pairs
        pairs = pairs | found


def _paired(
    old: Sequence[str], new: Sequence[str], left: Sequence[int], right: Sequence[int], least: int
) -> dict[int, int]:
    blocks = matching_blocks([old[i] for i in left], [new[i] for i in right])
    return {
        left[start + offset]: right[new_start + offset]
        for start, new_start, size in blocks
        if size >= least
        for offset in range(size)
    }


def _scopes(lines: Sequence[str]) -> list[str]:
    """Return the dotted name of the definition around each line. The code may not parse."""
    around: list[tuple[int, str]] = []
    scopes, name = [], ""
    for line in lines:
        code = line.lstrip()
        indent = len(line) - len(code)
        if code[:1] not in ("", "#", ")"):
            while around and around[-1][0] >= indent:
                around.pop()
            name = around[-1][1] if around else ""
            if defined := _DEFINITION.match(code):
                around.append((indent, name := f"{name}.{defined[1]}"))
        scopes.append(name)
    return scopes


def followed_lines(
    old: Files, new: Files, wanted: Iterable[FileLine], ran: Collection[FileLine] = ()
) -> dict[FileLine, FileLine]:
    """Find each old line, and follow those that are `wanted` through indenting or rewriting.

    Away from a line's own place, only the new lines that `ran` are searched.
    """
    followed = {
        (path, first): (path, second)
        for path in old.keys() & new.keys()
        for first, second in same_lines(old[path], new[path]).items()
    }
    taken, lost = set(followed.values()), sorted(set(wanted) - followed.keys())
    for least, is_in_place in (
        (1.0, False),
        (_SIMILAR_IN_PLACE, True),
        (_SIMILAR_ELSEWHERE, False),
    ):
        for line in (line for line in lost if line not in followed):
            others = _between_its_neighbours(old, new, line) if is_in_place else sorted(ran)
            # Of equal lines, the first in the same file wins.
            free = sorted((o for o in others if o not in taken), key=lambda o: o[0] != line[0])
            texts = {text: other for other in free[::-1] if (text := _text(new, other))}
            for text in difflib.get_close_matches(_text(old, line), texts, n=1, cutoff=least):
                followed[line] = texts[text]
                taken.add(texts[text])
    return followed


def _between_its_neighbours(old: Files, new: Files, place: FileLine) -> list[FileLine]:
    path, line = place
    if path not in old or path not in new:
        return []
    same = same_lines(old[path], new[path])
    kept, taken = sorted(same), sorted(same.values())
    index = bisect.bisect(kept, line)
    start = same[kept[index - 1]] + 1 if index else 1
    stop = next(iter(taken[bisect.bisect_left(taken, start) :]), len(new[path].lines) + 1)
    return [(path, number) for number in range(start, stop)[:_MAX_COMPARED]]


def _text(files: Files, place: FileLine) -> str:
    path, line = place
    return files[path].line(line).strip()[:_MAX_COMPARED] if path in files else ""
