"""The `profine-ls` command."""

import logging
import sys

from profine_ls.errors import start_logging
from profine_ls.lsp import commands, features
from profine_ls.lsp.server import Server
from profine_ls.source.parsing import collect_garbage_rarely


def serve(debug: bool) -> None:
    start_logging(debug)
    logging.getLogger("pygls").setLevel(logging.ERROR)
    collect_garbage_rarely()
    server = Server(commands.CommandProtocol)
    features.register(server)
    commands.register(server)
    # Stdout is the protocol's channel, so a library's stray print must not reach it.
    channel, sys.stdout = sys.stdout.buffer, sys.stderr
    server.start_io(sys.stdin.buffer, channel)


def main() -> None:
    if {"-h", "--help"}.intersection(sys.argv):
        print("The Profine language server. It speaks the protocol on stdin and stdout.")
    else:
        serve(debug="--debug" in sys.argv)
