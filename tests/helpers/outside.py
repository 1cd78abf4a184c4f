"""Servers on this machine that stand for the world outside a run, and note what reaches them."""

import ctypes
import socketserver
import struct
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from profine_ls.probe.files import landlock
from profine_ls.probe.sealing import kernel

IS_TIGHT = landlock.is_available() and kernel.may_have_a_gate()


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append(f"{self.command} {self.path}")
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n7")

    do_PUT = do_POST = do_GET


class Lines(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.server.heard.append(line.decode().strip())
            self.wfile.write(b"7\n")


class Datagrams(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.heard.append(self.request[0].decode())


@contextmanager
def servers():
    """Each answers 7. `heard` lists the requests to all of them."""
    kinds = {
        "web": (ThreadingHTTPServer, Web),
        "lines": (socketserver.ThreadingTCPServer, Lines),
        "datagrams": (socketserver.UDPServer, Datagrams),
    }
    world = SimpleNamespace(heard=[])
    with ExitStack() as running:
        for name, (kind, handler) in kinds.items():
            server = running.enter_context(kind(("127.0.0.1", 0), handler))
            server.heard, server.daemon_threads = world.heard, True
            server.handle_error = lambda *_: None  # Runs are killed in the middle of a request.
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            running.callback(server.shutdown)
            setattr(world, name, server.server_address[1])
        yield world


def lose_landlock():
    """This process and its descendants then see a kernel without Landlock."""
    no_such_call, allow = 0x50000 | 38, 0x7FFF0000
    program = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, no_such_call), (6, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    libc = ctypes.CDLL(None)
    libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(program), ctypes.addressof(code))):
        sys.exit("The kernel refused the filter.")
