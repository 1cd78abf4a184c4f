"""Has Linux ask for permission before native code or another program makes a connection.

The run's first process forks. The child goes on to be the script, and the parent answers for all of
its descendants, since only an ancestor may read the address out of a process's memory.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import signal
import socket
import struct
import threading
import time
from collections.abc import Collection
from typing import Any, NoReturn

from ..files.overlay import SHARED_MEMORY, is_within
from ..host import processes
from ..run import Run
from ..wire.events import SEALED_FLAG, HeldBack
from . import kernel
from .peers import OTHER_NODES_FLAG, Peers, sockets_of

_CONNECTIONS = "connections"
_MAX_PATH_BYTES = 4096
_CURRENT_FOLDER = -100
_CLOCK_TICK_S = 0.01  # A file's times lag behind the clock by up to this much.
# Libraries name their own files in shared memory like this.
_OF_LIBRARIES = ("sem.", "torch_", "nccl-", "cuda.", "__KMP")


def is_open() -> bool:
    return kernel.MARK in os.environ


def open_gate(run: Run, peers: Peers) -> None:
    """Fork, and return only in the child, whose connections the parent then allows or refuses.

    If the kernel refuses the filter, the parent just waits for the child.
    """
    if not kernel.may_have_a_gate():
        return
    kernel.choose_mark()
    began = time.time()
    ours, theirs = socket.socketpair()
    if child := os.fork():
        theirs.close()
        processes.adopt_orphans()
        for listener in socket.recv_fds(ours, 1, 1)[1]:
            gate = _Gate(run, peers, began)
            threading.Thread(target=gate.serve, args=[listener], daemon=True).start()
        _end_with(child)
    with ours, theirs:
        if (reported := kernel.report_calls(also_replacements=_shared_memory_has_files())) is None:
            del os.environ[kernel.MARK]
        else:
            socket.send_fds(theirs, [b"."], [reported])
            os.close(reported)


def cut_native_connections(run: Run, peers: Peers, spared: Collection[str]) -> None:
    """Cut the outward connections of native code and other programs, except those in `spared`.

    Another program loses its connection by being killed.
    """
    with contextlib.suppress(FileNotFoundError), open(_log_of(run), encoding="utf-8") as log:
        for pid, name, target in map(json.loads, log):
            descriptor = sockets_of(pid).get(name)
            if descriptor is None or name in spared or not (peer := peers.outside(*target)):
                continue
            if pid == os.getpid():
                with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as copy:
                    copy.shutdown(socket.SHUT_RDWR)
            elif _program_of(pid) != _program_of(os.getpid()):  # Python guards its own sockets.
                processes.kill(pid)
            else:
                continue
            run.emit(HeldBack(peer))


class _Gate:
    def __init__(self, run: Run, peers: Peers, began: float) -> None:
        self._run, self._peers, self._began = run, peers, began

    def serve(self, listener: int) -> None:
        while True:
            with contextlib.suppress(FileNotFoundError, InterruptedError):  # The caller has gone.
                call, error = kernel.next_call(listener), errno.EACCES
                with contextlib.suppress(OSError, struct.error):
                    error = errno.EACCES if self._refuses(call) else 0
                kernel.answer(listener, call, error)

    def _refuses(self, call: kernel.Call) -> bool:
        if call.name not in ("connect", "sendto"):
            with contextlib.suppress(OSError):
                return self._is_the_users(_replaced_file(call))
            return False
        if kernel.is_marked(call.thread) or self._run.has_flag(OTHER_NODES_FLAG):
            return False
        is_sealed = self._run.has_flag(SEALED_FLAG)
        address, size = call.arguments[1:3] if call.name == "connect" else call.arguments[4:6]
        try:
            target = _parsed(_read(call.thread, address, size & 0xFF))
        except PermissionError:  # The process hides its memory.
            target = socket.AF_UNIX, "/unknown"
        peer = self._peers.outside(*target)
        if peer is not None and is_sealed:
            self._run.emit(HeldBack(peer))
        elif peer is not None:
            self._note_connection(call, target)
        return peer is not None and is_sealed

    def _is_the_users(self, path: str) -> bool:
        """Return whether the path is a file in shared memory that is older than the run.

        Landlock cannot guard shared memory, where loaders must make files of their own.
        """
        is_guarded = is_within(path, SHARED_MEMORY) and not is_within(path, self._run.folder)
        return is_guarded and os.lstat(path).st_ctime < self._began - _CLOCK_TICK_S

    def _note_connection(self, call: kernel.Call, target: tuple[int, Any]) -> None:
        with contextlib.suppress(OSError), open(_log_of(self._run), "a", encoding="utf-8") as log:
            name = os.readlink(f"/proc/{call.thread}/fd/{call.arguments[0]}")
            log.write(json.dumps([_process_of(call.thread), name, target]) + "\n")


def _end_with(child: int) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # The script decides what these mean.
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _shared_memory_has_files() -> bool:
    """Return whether shared memory holds any file that is not a library's, and so needs a guard."""
    with contextlib.suppress(OSError):
        return any(not name.startswith(_OF_LIBRARIES) for name in os.listdir(SHARED_MEMORY))
    return False


def _replaced_file(call: kernel.Call) -> str:
    arguments = {"openat": call.arguments[:2], "renameat": call.arguments[2:4]}
    folder, address = arguments.get(call.name, [_CURRENT_FOLDER, call.arguments[1]])
    (folder,) = struct.unpack("i", struct.pack("I", folder & 0xFFFFFFFF))
    path = os.fsdecode(_read(call.thread, address, _MAX_PATH_BYTES).partition(b"\0")[0])
    start = "cwd" if folder == _CURRENT_FOLDER else f"fd/{folder}"
    parent, name = os.path.split(os.path.join(f"/proc/{call.thread}/{start}", path))
    entry = os.path.join(os.path.realpath(parent), name)
    return os.path.realpath(entry) if call.name == "openat" else entry  # A rename replaces a link.


def _parsed(address: bytes) -> tuple[int, Any]:
    (family,), (port,) = struct.unpack_from("H", address), struct.unpack_from("!H", address, 2)
    if family == socket.AF_INET:
        return family, (socket.inet_ntop(family, address[4:8].ljust(4, b"\0")), port)
    if family == socket.AF_INET6:
        return family, (socket.inet_ntop(family, address[8:24].ljust(16, b"\0")), port)
    return family, os.fsdecode(address[2:].partition(b"\0")[0])


def _read(thread: int, address: int, size: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _process_of(thread: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"Tgid:"))


def _program_of(pid: int) -> str:
    return os.path.realpath(f"/proc/{pid}/exe")


def _log_of(run: Run) -> str:
    return os.path.join(run.folder, _CONNECTIONS)
