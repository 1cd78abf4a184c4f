"""Encodes messages as JSON. Each object names its class, so it decodes without type hints."""

import json
from dataclasses import is_dataclass
from typing import Any

from . import events, jobs, link, shadows, targets

_CLASS = "__class__"
_DEFINED = {**vars(events), **vars(jobs), **vars(link), **vars(shadows), **vars(targets)}
_KINDS: dict[str, Any] = {name: kind for name, kind in _DEFINED.items() if is_dataclass(kind)}


def encode(message: object) -> str:
    return json.dumps(message, default=_as_fields, allow_nan=False)


def decode(text: "str | bytes") -> Any:
    """Decode a job or an event. The server validates results against their type hints instead."""
    return json.loads(text, object_hook=_from_fields)


def _as_fields(message: object) -> dict[str, Any]:
    return {_CLASS: type(message).__name__, **vars(message)}


def _from_fields(fields: dict[str, Any]) -> Any:
    return _KINDS[fields.pop(_CLASS)](**fields) if _CLASS in fields else fields
