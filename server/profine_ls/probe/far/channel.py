"""The agent's end of the link: requests on stdin, and replies on stdout."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import sys
import threading
import time
from typing import Any

from ..wire.codec import decode, encode
from ..wire.link import BEAT_S, MARK, Beat, whole_lines

_POLL_S = 0.1


class Refusal(Exception):
    """Its message is for the user."""


class Closed(Exception):
    """The server has gone or is silent, or the agent was told to end."""


class Channel:
    def __init__(self) -> None:
        self.patience_s = 60.0
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._heard, self._writing = time.monotonic(), threading.Lock()
        self._is_closed = False
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self.close)
        for work in (self._read, self._beat):
            threading.Thread(target=work, daemon=True).start()

    def next_request(self) -> tuple[int, Any]:
        while True:
            self.require_open()
            with contextlib.suppress(queue.Empty):
                number, request = decode(self._requests.get(timeout=_POLL_S))
                if not isinstance(request, Beat):
                    return number, request

    def require_open(self) -> None:
        if self._is_closed or time.monotonic() - self._heard > self.patience_s:
            raise Closed

    def reply(self, number: int, message: object) -> None:
        self.write(MARK + f"{encode([number, message])}\n".encode())

    def write(self, line: bytes) -> None:
        """Write a line. On a dead link this may never return, so the main thread must not."""
        with self._writing, contextlib.suppress(OSError):
            while line:
                line = line[os.write(1, line) :]

    def close(self, *_: object) -> None:
        self._is_closed = True

    def _read(self) -> None:
        for line in whole_lines(sys.stdin.buffer, self._hear):
            self._requests.put(line)
        self.close()

    def _hear(self) -> None:
        self._heard = time.monotonic()

    def _beat(self) -> None:
        while True:
            time.sleep(BEAT_S)
            self.reply(0, Beat())
