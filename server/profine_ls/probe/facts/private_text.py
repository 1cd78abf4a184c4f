"""Keeps credentials and the values of the user's variables out of a module's stored arguments.

A variable's value is stored as the variable's name, and is read again when the module is rebuilt.
"""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from ..host.environment import OWN_NAMES
from ..wire.credentials import MASKED, credentials_in, is_credential, may_name_a_credential
from ..wire.masking import Mask

_MIN_LENGTH = 8  # A shorter value, such as "cuda", occurs by chance.
_NO_TEXT = (dict, list, tuple, set, bool, int, float, type(None))

# Each part is text, or a variable's name with whether it holds a credential.
Parts = list["str | tuple[str, bool]"]


class PrivateText:
    def __init__(self) -> None:
        variables = dict(os.environ)
        own, secret = json.loads(variables.get(OWN_NAMES, "[]")), credentials_in(variables)
        self._variables = {
            value: (name, value in secret)
            for name, value in variables.items()
            if value in secret or (name in own and len(value) >= _MIN_LENGTH)
        }
        longest_first = sorted(self._variables, key=len, reverse=True)
        self._values = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        self._mask = Mask(secret)
        self._named: set[str] = set()

    def see_names(self, holder: Any) -> None:
        """Remember the values whose keys or fields name a credential, before they are stored.

        An object's attributes pass here as a dict.
        """
        if isinstance(holder, tuple) and hasattr(holder, "_fields"):
            holder = dict(zip(holder._fields, holder))
        for name, value in dict.items(holder) if isinstance(holder, dict) else ():
            # A configuration library wraps each value in an object that prints as the value.
            is_suspect = isinstance(name, str) and may_name_a_credential(name)
            if (
                is_suspect
                and not isinstance(value, _NO_TEXT)
                and is_credential(name, _text_of(value))
            ):
                self._named.add(_text_of(value))

    def parts_of(self, value: str | bytes) -> Parts | None:
        """Split text into masked parts and variables, or return None if it is safe as it is."""
        text = _text_of(value)
        if text in sys.modules or (isinstance(value, bytes) and not _is_printable(value)):
            return None
        if text in self._named and text not in self._variables:
            return [MASKED]
        if len(text) < _MIN_LENGTH:
            return None
        # A path's folders may be named by their digests, which must not be masked.
        is_path = os.path.exists(text)
        parts: Parts = [
            self._variables.get(part) or (part if is_path else self._mask(part))
            for part in self._values.split(text)
        ]
        return None if parts == [text] else parts


def _text_of(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _is_printable(data: bytes) -> bool:
    return data.isascii() and data.decode().strip().isprintable()
