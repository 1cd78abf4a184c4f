"""The `profine-ls` command."""

import logging
import os
import sys
from typing import BinaryIO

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
    try:
        server.start_io(_private_stdin(), channel)
    finally:
        server.standby.stop()


def _private_stdin() -> BinaryIO:
    """Move stdin to a private descriptor, since on Windows a pending read blocks scipy's import."""
    messages = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return messages


def main() -> None:
    if {"-h", "--help"}.intersection(sys.argv):
        print("The Profine language server. It speaks the protocol on stdin and stdout.")
    else:
        serve(debug="--debug" in sys.argv)
