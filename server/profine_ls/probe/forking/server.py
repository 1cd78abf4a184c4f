"""The fork server. It waits inside `sitecustomize`, and only the runs that it forks leave there.

Each request brings a connection and a pipe for the script's output. A monitor process answers it:
it forks the run, ends it when the connection closes, and sends back its id and then its exit code.
"""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from ..files.overlay import Overlay
from ..host import processes
from ..run import Run
from ..wire.codec import decode
from ..wire.jobs import ForkRequest
from . import preloading

_MAX_PATH_BYTES, _MAX_DESCRIPTORS = 4096, 1024


class Preloaded(NamedTuple):
    torch_s: float
    libraries_s: float
    packages: set[str]  # A script that does not import these too must start afresh.
    library_bytes: int


def serve(project: str, overlay: Overlay) -> Preloaded:
    """Serve requests. Only each forked run returns."""
    requests = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    started = time.perf_counter()
    preloading.import_torch(project)
    preloaded = Preloaded(time.perf_counter() - started, 0, set(), processes.library_bytes())
    has_tried_libraries = False
    if preloading.holds_a_device():
        os._exit(1)
    while True:
        path, descriptors, *_ = socket.recv_fds(requests, _MAX_PATH_BYTES, 2)
        if not path:
            os._exit(0)
        request: ForkRequest = decode(Path(os.fsdecode(path)).read_bytes())
        if request.libraries and not has_tried_libraries:
            preloaded = _with_libraries(preloaded, request, overlay)
            has_tried_libraries = True
        gc.freeze()  # This keeps a run's garbage collections from copying these pages.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if os.fork() == 0:
            requests.close()
            _fork_and_monitor(socket.socket(fileno=descriptors[0]), descriptors[1])
            _take_over(request)
            return preloaded
        for descriptor in descriptors:
            os.close(descriptor)


def _with_libraries(so_far: Preloaded, request: ForkRequest, overlay: Overlay) -> Preloaded:
    """Let a child import the libraries and serve from then on. If it must not, go on without."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        has_taken_over = bool(os.read(reading, 1))
        os.close(reading)
        if has_taken_over:  # Only the child may hold the request's descriptors, and new ones.
            os.closerange(3, _MAX_DESCRIPTORS)
        os.waitpid(child, 0)
        if has_taken_over:
            os._exit(0)
        return so_far
    os.close(reading)
    processes.end_with_parent()
    started, config = time.perf_counter(), Run(request.env["PROFINE_RUN"]).config
    overlay.move_to(config.overlay, config.project, config.writable)
    packages = None
    with contextlib.suppress(BaseException):  # A library may even exit.
        packages = preloading.import_libraries(config.project, request.libraries)
    if packages is None:
        os._exit(1)
    overlay.let_all_through()
    os.write(writing, b".")
    os.close(writing)
    in_memory = max(so_far.library_bytes, processes.library_bytes())
    return Preloaded(so_far.torch_s, time.perf_counter() - started, packages, in_memory)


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
