"""Recognizes credentials by their names, and masks them in what a run reports."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping

MASKED = "<masked>"

_PLAINLY_SECRET = re.compile(
    r"passw(or)?d|passphrase|(secret|api|access|private)[_-]?key|(secret|credentials?)(_value)?$"
    r"|(^-*|(api|access|auth|hf|hub)[_-]?)token$|(^|[_-])(auth|authorization|(?-i:PASS))$",
    re.IGNORECASE,
)
# These also name a tokenizer's words and a table's columns, which are short.
_PERHAPS_SECRET = re.compile(r"(key|token)([_-]id)?$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_MIN_LENGTH, _MIN_KEY_LENGTH = 8, 16


def may_name_a_credential(name: str) -> bool:
    return bool(_PLAINLY_SECRET.search(name) or _PERHAPS_SECRET.search(name))


def is_credential(name: str, value: str) -> bool:
    if _PLAINLY_SECRET.search(name):
        is_long = len(value) >= (1 if "passw" in name.lower() else _MIN_LENGTH)
    else:
        is_long = len(value) >= _MIN_KEY_LENGTH and bool(_PERHAPS_SECRET.search(name))
    return is_long and not value.startswith("<|") and not os.path.exists(value)


def credentials_in(variables: Mapping[str, str]) -> list[str]:
    """Return the credentials, longest first, but for plain words that may occur in other text."""
    found = {value.strip() for name, value in variables.items() if is_credential(name, value)}
    found.update(word for value in variables.values() for word in _URL_PASSWORD.findall(value))
    return sorted(filter(_stands_out, found), key=len, reverse=True)


def masked(text: str, credentials: Iterable[str]) -> str:
    for credential in credentials:
        text = text.replace(credential, MASKED)
    return text


def masked_json(text: str, credentials: Iterable[str]) -> str:
    return masked(text, (json.dumps(credential)[1:-1] for credential in credentials))


def _stands_out(value: str) -> bool:
    is_plain = value.isalpha() or value.isdigit()
    return len(value) >= (_MIN_KEY_LENGTH if is_plain else _MIN_LENGTH)
