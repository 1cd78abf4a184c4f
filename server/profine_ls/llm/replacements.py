"""Applies a model's replacements to the code that it was shown, or refuses them all."""

import ast
import re
import unicodedata
import warnings
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from profine_ls.errors import ProfineError
from profine_ls.llm.answers import Replacement
from profine_ls.llm.excerpts import Excerpts
from profine_ls.llm.grounding import has_figure
from profine_ls.probe.wire.credentials import MASKED
from profine_ls.source.parsing import parse
from profine_ls.source.project import Files
from profine_ls.source.text import SourceFile

_COMMENT = re.compile(r"# .*")
_LINE_END = re.compile(r"\r\n|\r|\n")
# Characters of these Unicode categories could disguise the code in a diff.
_INVISIBLE = ("Cc", "Cf", "Zl", "Zp")


class Refused(ProfineError):
    """The edit cannot be used. The message is a clause, and goes back to the model."""


class _Placed(NamedTuple):
    start: int
    end: int
    text: str


def apply_replacements(replacements: Sequence[Replacement], shown: Excerpts) -> Files:
    """Apply the replacements in memory, and return the files whose code changed."""
    placed: dict[str, list[_Placed]] = {}
    for replacement in replacements:
        path = replacement.file.removeprefix("./")
        if path not in shown.paths:
            raise Refused(f"{path[:200]!r} is not one of the project's files that were sent")
        placed.setdefault(path, []).append(_place(replacement, shown.files[path], shown))
    edited = {path: _spliced(shown.files[path], sorted(own)) for path, own in placed.items()}
    changed = {
        path: file
        for path, file in edited.items()
        if ast.dump(_checked(file)) != ast.dump(parse(shown.files[path]))
    }
    if not changed:
        raise Refused("it changes no code")
    return changed


def _place(replacement: Replacement, file: SourceFile, shown: Excerpts) -> _Placed:
    old, new = (_LINE_END.sub("\n", text) for text in (replacement.old, replacement.new))
    where = f"{file.path}:{replacement.line}"
    if MASKED in old or MASKED in new:
        raise Refused(f"it touches a masked secret at {where}")
    if not old.strip():
        raise Refused(f"it names no text to replace at {where}")
    if any(unicodedata.category(c) in _INVISIBLE and c not in f"\n\t{old}" for c in new):
        raise Refused(f"it adds invisible characters at {where}")
    if any(has_figure(comment) and comment not in old for comment in _COMMENT.findall(new)):
        raise Refused(f"it puts a figure that was not measured into a comment at {where}")
    pattern = f"(?:{_LINE_END.pattern})".join(map(re.escape, old.split("\n")))
    starts = [0, *accumulate(map(len, file.lines))]

    def lines_of(match: re.Match[str]) -> range:
        first, last = (bisect(starts, offset) for offset in (match.start(), match.end() - 1))
        return range(first, last + 1)

    matches = [
        match
        for match in re.finditer(pattern, file.text)
        if all(shown.shows(file.path, line) for line in lines_of(match))
    ]
    if not matches:
        raise Refused(f"the text to replace at {where} is not in the code that was sent")
    if len(matches) > 1:
        matches = [match for match in matches if lines_of(match)[0] == replacement.line]
    if len(matches) != 1:
        raise Refused(f"the text to replace at {where} occurs several times")
    ending = _LINE_END.search(file.text, matches[0].start()) or _LINE_END.search(file.text)
    return _Placed(*matches[0].span(), new.replace("\n", ending[0] if ending else "\n"))


def _spliced(file: SourceFile, placed: Sequence[_Placed]) -> SourceFile:
    if any(first.end > second.start for first, second in pairwise(placed)):
        raise Refused(f"its replacements in {file.path} overlap")
    text = file.text
    for start, end, new in reversed(placed):
        text = text[:start] + new + text[end:]
    try:
        return file.with_text(text)
    except ProfineError as error:
        raise Refused(f"it does not fit the notebook: {error}") from error


def _checked(file: SourceFile) -> ast.Module:
    try:
        tree = parse(file)
        # The parser alone lets a stray `return` or `break` through. Compiling runs nothing.
        with warnings.catch_warnings(action="ignore"):
            compile(file.program(), file.path, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Refused(f"it does not parse: {file.place(error.lineno or 1)}: {error.msg}") from error
    except ProfineError as error:
        raise Refused(f"it does not parse: {error}") from error
    return tree
