"""Stores each request with its reply under `llm/` in the output folder, as a cache and a log."""

import contextlib
import hashlib

from profine_ls.errors import ProfineError
from profine_ls.records.base import load_record
from profine_ls.records.llm import Exchange, LlmRequest
from profine_ls.store.folder import Store, serialize

_KEPT, _DIGITS = 200, 32


class Replies:
    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.folder / "llm"

    def get(self, request: LlmRequest) -> str | None:
        with contextlib.suppress(OSError, ProfineError):
            name = _name_of(request)
            return load_record(Exchange, (self._folder / name).read_bytes(), name).reply
        return None

    def put(self, request: LlmRequest, reply: str) -> None:
        exchange = Exchange(request=request, reply=reply)
        self._store.write(self._folder / _name_of(request), serialize(exchange))
        with contextlib.suppress(OSError):
            own = self._folder.glob(f"exchange-{'[0-9a-f]' * _DIGITS}.json")
            for path in sorted(own, key=lambda path: path.stat().st_mtime_ns)[:-_KEPT]:
                path.unlink()


def _name_of(request: LlmRequest) -> str:
    digest = hashlib.sha256(request.model_dump_json().encode()).hexdigest()
    return f"exchange-{digest[:_DIGITS]}.json"
