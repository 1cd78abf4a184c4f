"""Becomes the fork server for a job and its successors, in the script's own interpreter."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NoReturn

from ..host import environment
from ..wire.codec import decode
from ..wire.jobs import Job, Machine
from ..wire.variables import with_its_variables


def become_server(job: Job, machine: Machine) -> NoReturn:
    """Replace this process with the fork server, whose requests arrive on the socket at stdin."""
    env = environment.variables(job.env, os.path.join(machine.scratch, "probe"), job.seed or 0)
    env["PROFINE_FORK_SERVER"] = machine.project
    run_script = f"__import__('importlib').import_module('{__package__}.script').main()"
    os.chdir(os.path.join(machine.project, job.cwd))  # PYTHONPATH may have relative entries.
    os.execvpe(machine.command[0], [*machine.command, "-c", run_script], env)


if __name__ == "__main__":
    job, machine = decode(Path(sys.argv[1]).read_bytes())
    become_server(with_its_variables(job), machine)
