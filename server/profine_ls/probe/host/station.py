"""Starts the supervisors of one command's jobs, on the machine that trains."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..wire.codec import encode
from ..wire.jobs import Job, Machine
from ..wire.variables import split_off_variables

PROBE_NAME = "_profine_probe"

_CHUNK_BYTES = 1 << 20


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        if not (folder / name).resolve().is_relative_to(folder):
            raise ValueError(f"{name} is outside the project.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def failure_of(supervisor: subprocess.Popen[bytes]) -> str | None:
    """Return why a supervisor that has ended has failed, or None if it has not."""
    assert supervisor.stderr is not None
    if supervisor.returncode == 0:
        return None
    said = supervisor.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
    cause = said or f"status {supervisor.returncode}"
    return f"The process that supervises the run failed ({cause})."


class Station:
    def __init__(self, machine: Machine, probe: Mapping[str, bytes]) -> None:
        self.machine, self._scratch = machine, Path(machine.scratch)
        self._fork_server: subprocess.Popen[bytes] | None = None
        write_files(self._scratch / "probe", probe)

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        write_files(self._scratch / "sets" / name, files)

    def start(self, job: Job) -> subprocess.Popen[bytes]:
        """Start a job's supervisor, which writes events until it ends or its stdin is closed."""
        needs_server = job.forks_follow or job.runs[0].can_be_forked
        if needs_server and self._can_fork and not self._fork_server:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self.machine = replace(self.machine, fork_server=ours.detach())
            with theirs:
                self._fork_server = self._start("forking.start", job, theirs, subprocess.DEVNULL)
            self.machine = replace(self.machine, fork_server_pid=self._fork_server.pid)
        return self._start("host.supervisor", job, subprocess.PIPE, subprocess.PIPE)

    def fetch(self, address: str, name: str) -> Iterator[bytes]:
        with (self._scratch / address / "out" / name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def close(self) -> None:
        if self._fork_server and self.machine.fork_server:
            os.close(self.machine.fork_server)
            self._fork_server.kill()
            self._fork_server.wait()

    @property
    def _can_fork(self) -> bool:
        program, *options = self.machine.command
        return sys.platform == "linux" and not options and Path(program).name.startswith("python")

    def _start(self, module: str, job: Job, stdin: Any, output: int) -> subprocess.Popen[bytes]:
        request = f"{job.id}/{module}.json"
        job, variables = split_off_variables(job)
        write_files(self._scratch, {request: encode([job, self.machine]).encode()})
        # The fork server ends when the last holder of this socket has gone, so it must not hold it.
        to_fork_server = self.machine.fork_server if self._fork_server else None
        arguments = ["-S", "-E", "-m", f"{PROBE_NAME}.{module}", str(self._scratch / request)]
        return subprocess.Popen(
            [sys.executable, *arguments],
            cwd=self._scratch / "probe",
            env={**os.environ, **variables},
            stdin=stdin,
            stdout=output,
            stderr=output,
            pass_fds=[to_fork_server] if to_fork_server else [],
            # Its own session shields it from Ctrl-C and the editor's kill, so it can clean up.
            start_new_session=True,
        )
