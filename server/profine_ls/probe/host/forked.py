"""Gives the supervisor a handle on a run that the fork server starts."""

from __future__ import annotations

import contextlib
import os
import select
import socket
from pathlib import Path

from ..wire.codec import encode
from ..wire.jobs import ForkRequest

_SERVER_FAILED = 70
# A server that is still importing answers late, and then ends the run at once.
_KILL_WAIT_S = 5


class ForkedProcess:
    def __init__(self, server: int, request: ForkRequest, folder: Path) -> None:
        path = folder / "fork.json"
        path.write_text(encode(request), "utf-8")
        self.returncode: int | None = None
        self.pid = 0  # It stays 0 until the server has answered.
        self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        reading, writing = os.pipe()
        self.stdout = os.fdopen(reading, "rb")
        # If the server is gone, the connection closes without an exit code.
        with theirs, socket.socket(fileno=os.dup(server)) as requests, contextlib.suppress(OSError):
            socket.send_fds(requests, [os.fsencode(path)], [theirs.fileno(), writing])
        os.close(writing)

    def poll(self, wait_s: float = 0.0) -> int | None:
        while self.returncode is None and select.select([self._connection], [], [], wait_s)[0]:
            answer = self._connection.recv(16)
            if answer and not self.pid:
                self.pid = int(answer)
            else:
                self.returncode = int(answer or _SERVER_FAILED)
        return self.returncode

    def kill(self) -> None:
        self._connection.shutdown(socket.SHUT_WR)
        self.poll(_KILL_WAIT_S)
