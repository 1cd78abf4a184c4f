"""The far side of a rented machine: `python -m _profine_probe.host.remote COMMAND ...`.

It runs in the probe's folder, beside which lie the project, the file sets and the jobs.
"""

from __future__ import annotations

import fcntl
import json
import os
import select
import shutil
import sys
import tarfile
import time
from pathlib import Path
from typing import Any

from ..wire.codec import decode, encode
from ..wire.jobs import PROJECT_MARK, Machine
from .script_run import output_files
from .supervisor import Supervisor

TOP = Path.cwd().resolve().parent
PROJECT, LEASE, MANIFEST = TOP / "project", TOP / "lease", TOP / "manifest.json"


def hold(patience_s: str, limit_s: str) -> int:
    """Keeps the machine for one client while that keeps writing. Runs end when the lease does."""
    with open(TOP / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return 0  # in use, which the missing manifest tells
        for folder in ("sets", "jobs", "caches"):
            shutil.rmtree(TOP / folder, ignore_errors=True)
        LEASE.touch()
        print(MANIFEST.read_text() if MANIFEST.exists() else "{}", flush=True)
        deadline = time.monotonic() + float(limit_s)
        while (left := min(float(patience_s), deadline - time.monotonic())) > 0:
            if not select.select([0], [], [], left)[0] or not os.read(0, 1024):
                break
        LEASE.unlink()
    return 0


def settle(data_folder: str) -> int:
    """After an upload: removes what the project no longer has, and links its data."""
    wanted = json.loads((TOP / "wanted.json").read_text("utf-8"))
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
    program, *arguments = launcher or [sys.executable]
    command = [shutil.which(program, path=os.path.dirname(sys.executable)) or program, *arguments]
    (PROJECT / job.cwd).mkdir(parents=True, exist_ok=True)
    Supervisor(job, Machine(str(PROJECT), command, str(TOP), str(LEASE)), folder).run()
    with tarfile.open(folder / "results.tar.gz", "w:gz", compresslevel=3) as archive:
        for path in (path for each in folder.glob("*/") for path in output_files(each)):
            archive.add(path, f"{path.parents[1].name}/{path.name}")
            path.unlink()
    return 0


if __name__ == "__main__":
    commands: dict[str, Any] = {"hold": hold, "settle": settle, "run": run}
    sys.exit(commands[sys.argv[1]](*sys.argv[2:]))
