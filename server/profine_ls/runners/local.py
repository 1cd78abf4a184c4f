"""Runs jobs on this machine."""

import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.probe.wire.codec import decode, encode
from profine_ls.probe.wire.events import JobEvent
from profine_ls.probe.wire.jobs import Job, Machine
from profine_ls.probe.wire.variables import split_off_variables
from profine_ls.runners.load import Load, current_load
from profine_ls.runners.scratch import scratch_folder

PROBE_NAME = "_profine_probe"

_PROBE = Path(__file__).parents[1] / "probe"
_CANCEL_POLL_S = 0.1
_CHUNK_BYTES = 1 << 20


def probe_files() -> dict[str, bytes]:
    """Return the probe's files, by their paths in the folder that a run has on its PYTHONPATH."""
    files = {
        f"{PROBE_NAME}/{p.relative_to(_PROBE).as_posix()}": p.read_bytes()
        for p in _PROBE.rglob("*.py")
    }
    return {**files, "sitecustomize.py": files[f"{PROBE_NAME}/sitecustomize.py"]}


@contextmanager
def local_workspace(
    root: Path, command: list[str], keep_in: Path | None, local_env: Mapping[str, str] | None = None
) -> Iterator["LocalWorkspace"]:
    """Open a workspace whose files are removed afterwards, unless they are kept in `keep_in`."""
    with scratch_folder() as temporary:
        scratch = str(keep_in or temporary)
        machine = Machine(str(root), command, scratch, keeps_files=bool(keep_in))
        with closing(LocalWorkspace(machine, local_env or {})) as workspace:
            yield workspace


class LocalWorkspace:
    dollars_per_hour = spent_dollars = None
    can_keep_runs = os.name == "posix"

    def __init__(self, machine: Machine, local_env: Mapping[str, str]) -> None:
        self._local_env = local_env
        self._machine, self._scratch = machine, Path(machine.scratch)
        self._probe_path = self._scratch / "probe"
        self._fork_server: subprocess.Popen[bytes] | None = None
        for path, data in probe_files().items():
            _write(self._probe_path / path, data)

    @property
    def can_take_turns(self) -> bool:
        # Signals may not reach through a launcher.
        return os.name == "posix" and len(self._machine.command) == 1

    def load(self) -> Load | None:
        return current_load()

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        folder = self._scratch / "sets" / name
        for path, data in files.items():
            if not (folder / path).resolve().is_relative_to(folder):
                raise ProfineError(f"{path} is outside the project.")
            _write(folder / path, data)

    def execute(self, job: Job, cancel: threading.Event) -> Generator[JobEvent, None, None]:
        with self._start_supervisor(job) as supervisor:
            assert supervisor.stdin and supervisor.stdout and supervisor.stderr
            lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            reader = threading.Thread(
                target=_read_lines, args=(supervisor.stdout, lines), daemon=True
            )
            reader.start()
            try:
                while line := _next_line(lines, cancel):
                    yield decode(line)
            finally:
                supervisor.stdin.close()
                supervisor.wait()
                reader.join()
            if supervisor.returncode != 0:
                said = supervisor.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
                cause = said or f"status {supervisor.returncode}"
                raise ProfineError(f"The process that supervises the run failed ({cause}).")

    def fetch(self, job: Job, run: str, name: str) -> Iterator[bytes]:
        with (self._scratch / job.address_of(run) / "out" / name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def close(self) -> None:
        if self._fork_server and self._machine.fork_server:
            os.close(self._machine.fork_server)
            self._fork_server.kill()
            self._fork_server.wait()

    def _start_supervisor(self, job: Job) -> subprocess.Popen[bytes]:
        needs_server = job.forks_follow or job.runs[0].can_be_forked
        if needs_server and self._can_fork and not self._fork_server:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._machine = replace(self._machine, fork_server=ours.detach())
            with theirs:
                self._fork_server = self._start("forking.start", job, theirs, subprocess.DEVNULL)
            self._machine = replace(self._machine, fork_server_pid=self._fork_server.pid)
        return self._start("host.supervisor", job, subprocess.PIPE, subprocess.PIPE)

    @property
    def _can_fork(self) -> bool:
        program, *options = self._machine.command
        return sys.platform == "linux" and not options and Path(program).name.startswith("python")

    def _start(self, module: str, job: Job, stdin: Any, output: int) -> subprocess.Popen[bytes]:
        folder = self._scratch / job.id
        request = folder / f"{module}.json"
        job, variables = split_off_variables(replace(job, env={**self._local_env, **job.env}))
        _write(request, encode([job, self._machine]).encode())
        # The fork server ends when the last holder of this socket has gone, so it must not hold it.
        to_fork_server = self._machine.fork_server if self._fork_server else None
        return subprocess.Popen(
            [sys.executable, "-S", "-E", "-m", f"{PROBE_NAME}.{module}", str(request)],
            cwd=self._probe_path,
            env={**os.environ, **variables},
            stdin=stdin,
            stdout=output,
            stderr=output,
            pass_fds=[to_fork_server] if to_fork_server else [],
            # Its own session shields it from Ctrl-C and the editor's kill, so it can clean up.
            start_new_session=True,
        )


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        message = f"Cannot write to the temporary folder: {error.strerror}. Set TMPDIR to another."
        raise ProfineError(message) from error


def _read_lines(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    for line in stream:
        lines.put(line)
    lines.put(b"")


def _next_line(lines: queue.SimpleQueue[bytes], cancel: threading.Event) -> bytes:
    while not cancel.is_set():
        try:
            return lines.get(timeout=_CANCEL_POLL_S)
        except queue.Empty:
            continue
    raise Cancelled
