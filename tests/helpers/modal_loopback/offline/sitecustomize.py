"""Keeps a process under test from looking up or connecting to any other host."""

import sys


def _refuse_other_hosts(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1", None):
        raise PermissionError(f"The tests do not reach {host}.")


sys.addaudithook(_refuse_other_hosts)
