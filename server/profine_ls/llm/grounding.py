"""Drops a model's unfounded claims: figures, lines that it was not shown, and unknown rules."""

import posixpath
import re
from collections.abc import Collection

from profine_ls.llm.excerpts import Excerpts

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
# Even a figure copied from the prompt may be pinned on the wrong line, so none is kept.
_FIGURE = re.compile(
    r"(?<![\w.])\d[\d.,]*[\s-]?(%(?!\s*\d)|[x×](?!\s?\d|\w)|(percent|fold|[mµμun]?s|[kmgt]i?b"
    r"|(milli|micro|nano)?sec(ond)?s?|min(ute)?s?|hours?|[kmgt]flop\w*|\w+/s(ec)?)\b)"
    r"|\$\d|\b(times|twice|magnitudes?) (faster|slower|quicker|as (fast|slow|long))"
    r"|\bfactor of \d",
    re.IGNORECASE,
)
_PLACE = re.compile(r"([\w./-]+\.(?:py|ipynb))\b(?:(?::|`?,? (?:at |on )?line )(\d{1,9}))?")
_LINES = re.compile(r"\blines? (\d{1,9}(?:(?:\s?[-–,]\s?| to | and )\d{1,9})*)", re.IGNORECASE)
_RULE = re.compile(r"\brule [`'\"]?(\w+_\w+)|(\w+_\w+)[`'\"]? rule\b", re.IGNORECASE)
_MAX_TEXT = 1500


def has_figure(text: str) -> bool:
    return _FIGURE.search(text) is not None


class Grounding:
    def __init__(self, shown: Excerpts, rules: Collection[str]) -> None:
        self.shown, self._rules = shown, rules
        self.dropped = 0

    def keeps(self, is_founded: bool) -> bool:
        if not is_founded:
            self.dropped += 1
        return is_founded

    def text(self, text: str) -> str:
        """Return the sentences of `text` that make no unfounded claim, joined on one line."""
        sentences = (" ".join(part.split()) for part in _SENTENCE_END.split(text[:_MAX_TEXT]))
        return " ".join(s for s in sentences if s and self.keeps(self._holds(s)))

    def _holds(self, sentence: str) -> bool:
        lines = (int(n) for found in _LINES.findall(sentence) for n in re.findall(r"\d+", found))
        return (
            not has_figure(sentence)
            and all(self._is_shown(path, line) for path, line in _PLACE.findall(sentence))
            and all(any(self.shown.shows(path, n) for path in self.shown.paths) for n in lines)
            and all((first or last) in self._rules for first, last in _RULE.findall(sentence))
        )

    def _is_shown(self, name: str, line: str) -> bool:
        paths = [path for path in self.shown.paths if name in (path, posixpath.basename(path))]
        return any(not line or self.shown.shows(path, int(line)) for path in paths)
