"""Lets a sealed run fetch over HTTP, and answers its uploads itself.

requests, urllib and boto3 all go through `http.client`. Other clients are treated as plain sockets.
"""

from __future__ import annotations

import contextlib
import socket
import threading
from typing import Any, Callable
from urllib.parse import urlsplit

from ..hub.patching import Function, wrap
from ..imports import ImportWatcher
from .peers import Peers
from .reading import as_reading, is_reading
from .sockets import Sockets, refusal

_READS, _CHANGES = ("GET", "HEAD", "OPTIONS"), ("PUT", "PATCH", "DELETE")
_BODY, _HEADERS = b"{}", {"Content-Type": "application/json", "Connection": "close"}
_CHUNK_BYTES = 1 << 20


class Web:
    def __init__(
        self,
        peers: Peers,
        sockets: Sockets,
        is_altered: bool,
        is_sealed: Callable[[], bool],
        on_held: Callable[[str], None],
    ) -> None:
        self._peers, self._sockets, self._is_altered = peers, sockets, is_altered
        self._is_sealed, self._on_held = is_sealed, on_held

    def install(self, imports: ImportWatcher) -> None:
        imports.after("http.client", self._guard_standard_client)
        imports.after("urllib3.connection", _let_connect)
        for name in ("httpx", "httpx2"):
            imports.after(name, self._guard_httpx)

    def _holds_back(self, method: str, host: str, port: int, target: str) -> bool:
        """Return whether to answer this request locally, rather than send it.

        A read is held if its query could carry a metric. It then raises, because a made-up answer
        must not pass for data.
        """
        query = urlsplit(target).query.lower()
        if method in _CHANGES:
            is_held = self._is_altered or self._is_sealed()
        else:
            is_download = method in _READS and (not query or "signature=" in query)
            is_held = not (is_download or is_reading()) and self._is_sealed()
        peer = self._peers.outside_host(host, port) if is_held else None
        if peer is not None:
            self._on_held(peer)
            if method in _READS:
                raise refusal(peer)
        return peer is not None

    def _guard_standard_client(self, client: Any) -> None:
        wrap(client.HTTPConnection, "putrequest", self._begin_request)
        wrap(client.HTTPConnection, "send", as_reading)
        _let_connect(client)

    def _begin_request(
        self, original: Function, connection: Any, method: str, url: str, *args: Any, **kwargs: Any
    ) -> Any:
        if connection.sock is not None and self._sockets.is_cut(connection.sock):
            connection.close()
        original(connection, method, url, *args, **kwargs)
        whole = urlsplit(url)  # A proxy is given the whole address.
        host = whole.hostname or connection._tunnel_host or connection.host
        port = (whole.port or 80) if whole.hostname else connection._tunnel_port or connection.port
        if self._holds_back(method.upper(), host, port, url):
            if connection.sock is not None:
                connection.sock.close()
            connection.sock = _obliging_server()

    def _guard_httpx(self, httpx: Any) -> None:
        def answer(request: Any) -> Any:
            url = request.url
            port = url.port or (443 if url.scheme == "https" else 80)
            if self._holds_back(request.method, url.host, port, str(url)):
                return httpx.Response(200, headers=_HEADERS, stream=httpx.ByteStream(_BODY))
            return None

        def handle(original: Function, transport: Any, request: Any) -> Any:
            return answer(request) or as_reading(original, transport, request)

        wrap(httpx.HTTPTransport, "handle_request", handle)


def _let_connect(module: Any) -> None:
    """Let a client connect before its request is known, which sends none of the script's data."""
    for name in ("HTTPConnection", "HTTPSConnection"):
        if "connect" in vars(getattr(module, name, object)):
            wrap(getattr(module, name), "connect", as_reading)


def _obliging_server() -> socket.socket:
    """Return a socket whose other end answers any request with 200 OK."""
    client, server = socket.socketpair()

    def serve() -> None:
        with server, contextlib.suppress(OSError):
            # S3's clients take any body but XML for an error.
            body = b"" if b"\nx-amz-" in server.recv(_CHUNK_BYTES).lower() else _BODY
            headers = {**_HEADERS, "Content-Length": len(body)}
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            server.sendall(f"HTTP/1.1 200 OK\r\n{head}\r\n".encode() + body)
            while server.recv(_CHUNK_BYTES):
                pass

    threading.Thread(target=serve, daemon=True).start()
    return client
