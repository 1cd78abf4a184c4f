"""Holds back what Python's sockets would send out of a sealed run.

The data seems to be sent, so that a logger does not stop the script. Waiting for an answer fails.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import socket
import weakref
from dataclasses import dataclass
from typing import Any, Callable

from ..hub.patching import Function, wrap
from ..imports import ImportWatcher
from .peers import Peers
from .reading import as_reading, is_reading


@dataclass
class _Connection:
    peer: str
    reads_data: bool
    has_sent: bool = False
    is_cut: bool = False


class Sockets:
    def __init__(
        self, peers: Peers, is_sealed: Callable[[], bool], on_held: Callable[[str], None]
    ) -> None:
        self._peers, self._is_sealed, self._on_held = peers, is_sealed, on_held
        self._outside = functools.lru_cache(peers.outside)
        self._outward: weakref.WeakKeyDictionary[Any, _Connection] = weakref.WeakKeyDictionary()

    def install(self, imports: ImportWatcher) -> None:
        replacements: dict[str, Function] = {
            "connect": self._connect,
            "connect_ex": self._try_to_connect,
            "listen": self._listen,
            "sendto": self._send_to,
            "sendmsg": self._send_message,
        }
        replacements |= dict.fromkeys(("send", "sendall", "sendfile"), self._send)
        replacements |= dict.fromkeys(("recv", "recv_into", "recvfrom"), self._receive)
        for name, replacement in replacements.items():
            if hasattr(socket.socket, name):
                wrap(socket.socket, name, replacement)
        imports.after("ssl", self._follow_tls)

    def cut_all_but_readers(self) -> set[str]:
        """Cut the outward connections that load no data, and return the names of the others.

        Native code could otherwise send through their descriptors.
        """
        spared = set()
        for own, connection in list(self._outward.items()):
            with contextlib.suppress(OSError):  # It may be closed.
                if connection.reads_data:
                    spared.add(f"socket:[{os.fstat(own.fileno()).st_ino}]")
                else:
                    _cut(own, connection)
        return spared

    def is_cut(self, own: Any) -> bool:
        return own in self._outward and self._outward[own].is_cut

    def _follow_tls(self, ssl: Any) -> None:
        def encrypt(original: Function, context: Any, sock: Any, *a: Any, **k: Any) -> Any:
            encrypted = original(context, sock, *a, **k)
            if sock in self._outward:
                self._outward[encrypted] = self._outward.pop(sock)
            return encrypted

        wrap(ssl.SSLContext, "wrap_socket", encrypt)
        wrap(ssl.SSLSocket, "read", self._receive)
        for name in ("send", "write"):
            wrap(ssl.SSLSocket, name, self._send)

    def _listen(self, original: Function, own: Any, *args: Any) -> Any:
        original(own, *args)
        if isinstance(address := own.getsockname(), tuple):
            self._peers.note_server(address[1])

    def _connect(self, original: Function, own: Any, address: Any) -> Any:
        if (peer := self._peers.outside(own.family, address)) is None:
            return original(own, address)
        connection = self._outward[own] = _Connection(peer, reads_data=is_reading())
        if connection.reads_data or own.type == socket.SOCK_DGRAM:
            # Connecting a datagram socket sends nothing yet.
            return as_reading(original, own, address)
        if not self._is_sealed():
            return original(own, address)
        connection.is_cut = True
        return self._on_held(peer)

    def _try_to_connect(self, original: Function, own: Any, address: Any) -> Any:
        """Report a held connection as refused, since scripts use `connect_ex` to find a port."""
        result = self._connect(original, own, address)
        return errno.ECONNREFUSED if result is None else result

    def _send(self, original: Function, own: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        if (connection := self._outward.get(own)) is not None:
            connection.has_sent, connection.reads_data = True, is_reading()
            if connection.is_cut or (not connection.reads_data and self._is_sealed()):
                _cut(own, connection)
                self._on_held(connection.peer)
                return None if original.__name__ == "sendall" else _size_of(data)
        return original(own, data, *args, **kwargs)

    def _send_to(self, original: Function, own: Any, data: Any, *args: Any) -> Any:
        if is_reading():
            return as_reading(original, own, data, *args)
        if self._is_sealed() and (peer := self._outside(own.family, args[-1])):
            self._on_held(peer)
            return _size_of(data)
        return original(own, data, *args)

    def _send_message(self, original: Function, own: Any, buffers: Any, *args: Any) -> Any:
        has_address = len(args) == 3 and args[-1] is not None
        return (self._send_to if has_address else self._send)(original, own, list(buffers), *args)

    def _receive(self, original: Function, own: Any, *args: Any, **kwargs: Any) -> Any:
        if (connection := self._outward.get(own)) is not None:
            if connection.is_cut:
                self._on_held(connection.peer)
                raise refusal(connection.peer)
            connection.reads_data = connection.reads_data or not connection.has_sent or is_reading()
        return original(own, *args, **kwargs)


def refusal(peer: str) -> OSError:
    return ConnectionAbortedError(errno.ECONNABORTED, f"Profine sends nothing to {peer}")


def _cut(own: Any, connection: _Connection) -> None:
    """Shut a connection down, so that a script that waits for an answer fails and does not hang."""
    connection.is_cut = True
    with contextlib.suppress(OSError):
        socket.socket.shutdown(own, socket.SHUT_RDWR)


def _size_of(data: Any) -> int:
    if isinstance(data, list):
        return sum(map(_size_of, data))
    return 0 if hasattr(data, "read") else memoryview(data).nbytes
