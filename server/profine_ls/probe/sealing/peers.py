"""Tells the addresses that lead out of a run from those of its own processes, such as ranks."""

from __future__ import annotations

import contextlib
import glob
import os
import socket
from typing import Any

from ..host import processes
from ..run import Run

FIRST_PROCESS = "PROFINE_FIRST_PROCESS"
OTHER_NODES_FLAG = "other-nodes"

_DNS_PORT = 53
_LISTENING = "0A"
# These look up names, draw windows or drive the GPU.
_SYSTEM_SOCKETS = ("/nscd/", "/systemd/resolve", "/systemd/userdb", "/sss/", "nvidia", ".X11-unix")


class Peers:
    def __init__(self, run: Run) -> None:
        self._run, self._allowed = run, run.config.job.allow_hosts
        self._own_folders = run.folder, os.environ.get("TMPDIR", run.folder)
        self._is_open: dict[str, bool] = {}

    def outside(self, family: int, address: Any) -> str | None:
        """Return the address as users would allow it, or None if a sealed run may send to it."""
        if family in (socket.AF_INET, socket.AF_INET6):
            return self.outside_host(os.fsdecode(address[0]), address[1])
        if family != getattr(socket, "AF_UNIX", None):
            return None
        path = os.fsdecode(address)
        is_own = not os.path.isabs(path) or path.startswith(self._own_folders)
        if is_own or any(part in path for part in _SYSTEM_SOCKETS):
            return None
        return None if {"*", path}.intersection(self._allowed) else path

    def outside_host(self, host: str, port: int) -> str | None:
        host = host.removeprefix("::ffff:")
        name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        if (is_open := self._is_open.get(name)) is None:
            is_allowed = port == _DNS_PORT or self._is_allowed(host, port)
            is_open = is_allowed or self._is_own_server(host, port)
            # The lookup would show in a profile, so it is cached unless a rank may yet listen.
            if is_open or _listening_sockets(port) or not _is_this_machine(host):
                self._is_open[name] = is_open
        return None if is_open else name

    def note_server(self, port: int) -> None:
        self._run.set_flag(f"port-{port}")

    def _is_allowed(self, host: str, port: int) -> bool:
        for entry in self._allowed:
            name = entry.removesuffix(f":{port}").strip("[]")
            if name in ("*", host) or not _addresses_of(name).isdisjoint(_addresses_of(host)):
                return True
        return False

    def _is_own_server(self, host: str, port: int) -> bool:
        is_served = self._run.has_flag(f"port-{port}") or self._has_native_server(port)
        return is_served and _is_this_machine(host)

    def _has_native_server(self, port: int) -> bool:
        sockets = _listening_sockets(port)
        return bool(sockets) and any(
            sockets & sockets_of(pid).keys() for pid in self._own_processes()
        )

    def _own_processes(self) -> set[int]:
        """Return the ids of the run's processes.

        Ranks that another program launched share no ancestor that runs the probe, so they are found
        by their environment.
        """
        first = int(os.environ[FIRST_PROCESS])
        found = {first, *processes.descendants(first)}
        variable = b"PROFINE_RUN=%s\0" % os.fsencode(self._run.folder)
        for path in glob.glob("/proc/[0-9]*/environ"):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if variable in file.read():
                    found.add(int(path.split("/")[2]))
        return found


def sockets_of(pid: int) -> dict[str, int]:
    """Return the descriptor of each of a process's sockets, by the name that /proc gives it."""
    found = {}
    for path in glob.glob(f"/proc/{pid}/fd/*"):
        with contextlib.suppress(OSError):
            found[os.readlink(path)] = int(os.path.basename(path))
    return {name: number for name, number in found.items() if name.startswith("socket:")}


def _listening_sockets(port: int) -> set[str]:
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table, encoding="ascii") as file:
            for row in map(str.split, file):
                if row[1].endswith(f":{port:04X}") and row[3] == _LISTENING:
                    found.add(f"socket:[{row[9]}]")
    return found


def _addresses_of(host: str) -> set[str]:
    with contextlib.suppress(OSError, UnicodeError):
        return {str(found[4][0]) for found in socket.getaddrinfo(host or "localhost", None)}
    return set()


def _is_this_machine(host: str) -> bool:
    for address in _addresses_of(host):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as trial:
            trial.bind((address, 0))
            return True
    return False
