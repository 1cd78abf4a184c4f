"""Forwards what a script prints, within limits, and keeps the end for diagnosing a crash."""

from __future__ import annotations

import codecs
import os
import threading
from typing import IO, Callable

from ..wire.credentials import masked

_MAX_FORWARDED_CHARACTERS = 1_000_000
_TAIL_CHARACTERS = 32_000


class OutputReader(threading.Thread):
    def __init__(
        self,
        pipe: IO[bytes],
        forward: Callable[[str], None],
        hidden_prefixes: list[str],
        credentials: list[str],
    ) -> None:
        super().__init__(daemon=True)
        self._pipe, self._forward, self._hidden_prefixes = pipe, forward, hidden_prefixes
        self._credentials = credentials
        self._tail = ""
        self._forwarded = 0

    @property
    def tail(self) -> str:
        return self._without_scratch_paths(self._tail)

    def run(self) -> None:
        decoder, held = codecs.getincrementaldecoder("utf-8")("replace"), ""
        while chunk := os.read(self._pipe.fileno(), 65536):
            text = masked(held + decoder.decode(chunk), self._credentials)
            end = self._start_of_a_credential(text)
            self._pass_on(text[:end])
            held = text[end:]
        self._pass_on(held)

    def _start_of_a_credential(self, text: str) -> int:
        """Return where a credential may begin whose rest would come with the next chunk."""
        longest = max(map(len, self._credentials), default=0)
        for start in range(max(0, len(text) - longest), len(text)):
            if any(credential.startswith(text[start:]) for credential in self._credentials):
                return start
        return len(text)

    def _pass_on(self, text: str) -> None:
        self._tail = (self._tail + text)[-_TAIL_CHARACTERS:]
        if text and self._forwarded < _MAX_FORWARDED_CHARACTERS:
            self._forwarded += len(text)
            self._forward(self._without_scratch_paths(text))
            if self._forwarded >= _MAX_FORWARDED_CHARACTERS:
                limit = f"{_MAX_FORWARDED_CHARACTERS:,}"
                self._forward(f"\n[Output past {limit} characters is not shown.]\n")

    def _without_scratch_paths(self, text: str) -> str:
        for prefix in self._hidden_prefixes:
            text = text.replace(prefix, "")
        return text
