"""The fork server. It waits inside `sitecustomize`, and only the runs that it forks leave there.

Each request brings a connection and a pipe for the script's output. A monitor process answers it:
it forks the run, ends it when the connection closes, and sends back its id and then its exit code.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

from ..host import processes
from ..wire.codec import decode
from ..wire.jobs import ForkRequest

_PRELOADED = ("torch", "torch._dynamo", "..attach")
_HARMLESS_DEVICES = ("/dev/null", "/dev/urandom", "/dev/shm/")
_MAX_PATH_BYTES = 4096


def serve(project: str) -> float:
    """Serve requests. Only each forked run returns, with the seconds that the imports took."""
    requests = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    started = time.perf_counter()
    _preload(project)
    import_s = time.perf_counter() - started
    if _holds_a_device():  # A GPU's driver does not work after a fork.
        os._exit(1)
    gc.freeze()  # This keeps a run's garbage collections from copying these pages.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        path, descriptors, *_ = socket.recv_fds(requests, _MAX_PATH_BYTES, 2)
        if not path:
            os._exit(0)
        if os.fork() == 0:
            requests.close()
            request: ForkRequest = decode(Path(os.fsdecode(path)).read_bytes())
            _fork_and_monitor(socket.socket(fileno=descriptors[0]), descriptors[1])
            _take_over(request)
            return import_s
        for descriptor in descriptors:
            os.close(descriptor)


def _preload(project: str) -> None:
    """Import torch with the project off the path, since nothing guards the user's files here."""
    usual = sys.path[:]
    inside = os.path.join(project, "")
    sys.path[:] = [p for p in usual if "-packages" in p or not (p + os.sep).startswith(inside)]
    for name in _PRELOADED:
        importlib.import_module(name, __package__)
    sys.path[:] = usual


def _holds_a_device() -> bool:
    targets = (os.path.realpath(entry) for entry in Path("/proc/self/fd").iterdir())
    return any(t.startswith("/dev/") and not t.startswith(_HARMLESS_DEVICES) for t in targets)


def _fork_and_monitor(connection: socket.socket, output: int) -> None:
    """Fork the run and monitor it until it ends. Only the run returns from here."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    processes.adopt_orphans()
    run = os.fork()
    if run == 0:
        connection.close()
        os.setpgrp()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        return
    os.close(output)
    connection.send(str(run).encode())

    def end_when_asked() -> None:
        with contextlib.suppress(OSError):
            connection.recv(1)
        processes.kill(run)

    threading.Thread(target=end_when_asked, daemon=True).start()
    status = os.waitpid(run, 0)[1]
    processes.kill_orphans()
    with contextlib.suppress(OSError):
        connection.send(str(os.waitstatus_to_exitcode(status)).encode())
    os._exit(0)


def _take_over(request: ForkRequest) -> None:
    os.environ.update(request.env)
    os.chdir(request.cwd)
    tempfile.tempdir = None
    sys.path_importer_cache.clear()
    sys.argv[:] = request.arguments
