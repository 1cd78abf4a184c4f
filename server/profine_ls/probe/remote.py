"""Holds a rented machine and runs jobs on it: `python -m _profine_probe.remote COMMAND ...`.

It runs in the probe's folder, beside which lie the project, the file sets and the jobs.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import secrets
import select
import shutil
import signal
import socket
import sys
import tarfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable

from .forking.start import become_server
from .host.followed_run import output_files
from .host.supervisor import Supervisor
from .wire.codec import decode, encode
from .wire.jobs import PROJECT_MARK, SHARED, Job, Machine
from .wire.variables import with_its_variables

TOP = Path.cwd().resolve().parent
PROJECT, LEASE, MANIFEST = TOP / "project", TOP / "lease", TOP / "manifest.json"
WANTED = TOP / "wanted.json"
LOCK, FORKS = TOP / "lock", TOP / "forks"  # The second is the fork server's socket.


def hold(patience_s: str, limit_s: str) -> int:
    """Reserve the machine for one client while it keeps writing. Runs end with the lease."""
    with open(LOCK, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return 0  # The client sees no manifest, and so knows that the machine is in use.
        for folder in ("sets", "jobs", "caches"):
            shutil.rmtree(TOP / folder, ignore_errors=True)
        FORKS.unlink(missing_ok=True)
        LEASE.touch()
        print(MANIFEST.read_text() if MANIFEST.exists() else "{}", flush=True)
        deadline = time.monotonic() + float(limit_s)
        while (left := min(float(patience_s), deadline - time.monotonic())) > 0:
            if not select.select([0], [], [], left)[0] or not os.read(0, 1024):
                break
        LEASE.unlink()
    return 0


def settle(data_folder: str) -> int:
    """Remove the files that the project no longer has after an upload, and link its data."""
    wanted = json.loads(WANTED.read_text("utf-8"))
    PROJECT.mkdir(exist_ok=True)
    for path in list(PROJECT.rglob("*")):
        is_entry = path.is_symlink() or path.is_file()
        if is_entry and path.relative_to(PROJECT).as_posix() not in wanted["files"]:
            path.unlink()
    for name in wanted["data"]:
        (PROJECT / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(PROJECT / name, ignore_errors=True)
        (PROJECT / name).symlink_to(os.path.join(data_folder, name))
    MANIFEST.write_text(json.dumps(wanted["files"]))
    return 0


def run(job_id: str) -> int:
    folder = TOP / "jobs" / job_id
    request = (folder / "request.json").read_text("utf-8")
    job, launcher = decode(request.replace(PROJECT_MARK, encode(str(PROJECT))[1:-1]))
    given = with_its_variables(job).env
    job = replace(job, env={k: v.replace(PROJECT_MARK, str(PROJECT)) for k, v in given.items()})
    program, *arguments = launcher or [sys.executable]
    command = [shutil.which(program, path=os.path.dirname(sys.executable)) or program, *arguments]
    (PROJECT / job.cwd).mkdir(parents=True, exist_ok=True)
    machine = Machine(str(PROJECT), command, str(TOP), str(LEASE))
    if job.runs[0].can_be_forked and not launcher:
        machine = replace(machine, fork_server=_fork_server(job, machine))
    wanted = json.loads(WANTED.read_text("utf-8"))
    for spec in job.runs:  # Neither an archive's files nor a Volume can hold an empty folder.
        for name in wanted["empty"]:
            (TOP / "sets" / spec.files / name).mkdir(parents=True, exist_ok=True)
    shared = _places_on_the_volume(job, [*wanted["files"], *wanted["data"], *wanted["empty"]])
    for place, kept in shared.items():
        if kept.is_dir() and not any(path.is_file() for path in place.rglob("*")):
            shutil.rmtree(place, ignore_errors=True)
            place.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                place.symlink_to(kept)

    def deliver() -> None:
        _keep_new_folders(shared)
        _pack_results(folder)

    Supervisor(job, machine, folder).run(deliver)
    return 0


def _places_on_the_volume(job: Job, sent: list[str]) -> dict[Path, Path]:
    """Return where each shared folder is kept between Sandboxes, unless it was sent."""
    places = {}
    for name in job.shared_folders:
        place = Path(os.path.normpath(PROJECT / os.path.expanduser(name)))
        paths = (PROJECT / path for path in sent)
        if not any(path.is_relative_to(place) or place.is_relative_to(path) for path in paths):
            key = str(place).removeprefix(str(PROJECT))
            places[place] = Path(os.environ[SHARED], hashlib.sha256(key.encode()).hexdigest()[:16])
    return places


def _keep_new_folders(shared: dict[Path, Path]) -> None:
    for place, kept in shared.items():
        if place.is_dir() and not kept.exists():
            draft = kept.with_suffix(f".{secrets.token_hex(4)}")  # Nobody sees half of a copy.
            with contextlib.suppress(OSError):
                shutil.copytree(place, draft, symlinks=True)
                draft.rename(kept)
            shutil.rmtree(draft, ignore_errors=True)


def _pack_results(folder: Path) -> None:
    with tarfile.open(folder / "results.tar.gz", "w:gz", compresslevel=3) as archive:
        for path in (path for each in folder.glob("*/") for path in output_files(each)):
            archive.add(path, f"{path.parents[1].name}/{path.name}")
            path.unlink()


def _fork_server(job: Job, machine: Machine) -> int | None:
    """Connect to the fork server, starting it if need be. It ends with the lease."""
    address = os.path.relpath(FORKS)  # A socket's path must be short.
    try:
        if not FORKS.exists():
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as requests:
                requests.bind(address)
                _as_nobodys_child(lambda: _serve_while_held(requests, job, machine))
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
            client.connect(address)
            return client.detach()
    except OSError:  # The server has given up, so runs start afresh.
        return None


def _as_nobodys_child(work: Callable[[], None]) -> None:
    """Do the work in an orphaned process, because a supervisor ends all of its descendants."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        if os.fork() == 0:
            work()
    finally:
        os._exit(0)


def _serve_while_held(requests: socket.socket, job: Job, machine: Machine) -> None:
    with open(os.devnull, "r+b") as nothing:
        for descriptor in (0, 1, 2):
            os.dup2(nothing.fileno(), descriptor)
    with open(LOCK) as lock:
        if (server := os.fork()) == 0:
            os.dup2(requests.fileno(), 0)
            become_server(job, machine)
        requests.close()
        fcntl.flock(lock, fcntl.LOCK_SH)  # This waits for `hold` to end.
    os.kill(server, signal.SIGKILL)


if __name__ == "__main__":
    commands: dict[str, Any] = {"hold": hold, "settle": settle, "run": run}
    sys.exit(commands[sys.argv[1]](*sys.argv[2:]))
