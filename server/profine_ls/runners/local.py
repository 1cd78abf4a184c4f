"""Runs jobs on this machine."""

import os
import queue
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.probe.host.scratch import scratch_folder
from profine_ls.probe.host.station import PROBE_NAME, Station, failure_of
from profine_ls.probe.wire.codec import decode
from profine_ls.probe.wire.events import JobEvent
from profine_ls.probe.wire.jobs import Job, Machine
from profine_ls.runners.load import Load, current_load

_PROBE = Path(__file__).parents[1] / "probe"
_CANCEL_POLL_S = 0.1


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
    may_stand_by = True

    def __init__(self, machine: Machine, local_env: Mapping[str, str]) -> None:
        self._local_env = local_env
        with _writing():
            self._station = Station(machine, probe_files())

    @property
    def can_take_turns(self) -> bool:
        # Signals may not reach through a launcher.
        return os.name == "posix" and len(self._station.machine.command) == 1

    def load(self) -> Load | None:
        return current_load()

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        with _writing():
            self._station.put(name, files)

    def execute(self, job: Job, cancel: threading.Event) -> Generator[JobEvent, None, None]:
        with _writing():
            supervisor = self._station.start(replace(job, env={**self._local_env, **job.env}))
        with supervisor:
            assert supervisor.stdin and supervisor.stdout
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
            if failure := failure_of(supervisor):
                raise ProfineError(failure)

    def fetch(self, job: Job, run: str, name: str) -> Iterator[bytes]:
        return self._station.fetch(job.address_of(run), name)

    def close(self) -> None:
        self._station.close()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ProfineError(str(error)) from error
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
