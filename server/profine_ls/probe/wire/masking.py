"""Hides strings that look like secrets. Every line keeps its number."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .credentials import MASKED

_MIN_KNOWN = 8  # A shorter value, such as "local", would hide ordinary code.
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD)(_ID)?$", re.IGNORECASE)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|\Z)", re.DOTALL
)
# This joins a name to its string: `name: str = "`, `["name"] = "`, `("name", "` or
# `"--name", default="`.
_GIVEN = (
    r"""(?:["']\]?\s*[=:,]|\s*(?::\s*\w+\s*)?=|["'],[^\n]{0,80}?default\s*=)"""
    r"""\s*[rbu]?(?P<quote>\"{3}|'{3}|["'])"""
)
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"\b(?P<secret>(?:sk|ak|as|rk)-[\w-]{16,}|(?:hf|gh[pousr]|github_pat|sk_live)_\w{30,})",
        r"\b(?P<secret>(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|(?:xox\w|glpat)-[\w-]{10,})",
        r"\b(?P<secret>eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|[0-9a-f]{32,}\b)",
        r"://(?P<secret>[^\s/:@\"']{0,200}:[^\s/\"']{1,200})@",
        r"(?i)\bbearer\s+(?P<secret>[\w.~+/=-]{12,})",
        r"(?i)[?&][\w-]{0,30}(?:key|token|sig|signature|password)=(?P<secret>[^\s&\"'{]+)",
        r"(?i)(?:(?:api|access|private|secret)[_-]?key|secret|passw(?:or)?d|passphrase|credentials?"
        rf"|(?:api|access|auth|hf|hub)[_-]?token){_GIVEN}(?P<secret>[^\n]{{1,500}}?)(?P=quote)",
        rf"(?i)(?:key|token){_GIVEN}(?=[\w+=-]*\d)(?P<secret>[\w+=-]{{16,500}})(?P=quote)",
        r"(?im)#.{0,80}?(?:password|secret|api[_ -]?key)\s*[=:]\s*(?P<secret>\S+)",
    )
]
_LONG_WORD = re.compile(r"[A-Za-z0-9+/_-]{32,}")
# Random text changes between digits, small letters and capitals far more often than names do.
_RANDOM_CHANGES = 0.28


class Mask:
    def __init__(self, known: Iterable[str] = ()) -> None:
        """Hide the `known` secrets and those in the environment, whatever they look like."""
        own = (value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
        values = {value.strip() for value in (*known, *own)}
        self._known = sorted((v for v in values if len(v) >= _MIN_KNOWN), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        text = _PRIVATE_KEY.sub(lambda found: _hidden(found[0]), self.known_only(text))
        for pattern in _PATTERNS:
            text = pattern.sub(_without_the_secret, text)
        return _LONG_WORD.sub(lambda found: MASKED if _is_random(found[0]) else found[0], text)

    def known_only(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, _hidden(secret))
        return text


def _hidden(secret: str) -> str:
    return re.sub(r"[^\r\n]+", MASKED, secret)


def _without_the_secret(found: re.Match[str]) -> str:
    start, end = (position - found.start() for position in found.span("secret"))
    return found[0][:start] + _hidden(found["secret"]) + found[0][end:]


def _is_random(word: str) -> bool:
    changes = sum(
        first.isdigit() != second.isdigit() or (first.islower() and second.isupper())
        for first, second in zip(word, word[1:])
        if first.isalnum() and second.isalnum()
    )
    return changes >= _RANDOM_CHANGES * len(word)
