"""Targets and sweeps through the unmodified SDK and the loopback server."""

import json
import os
import subprocess

import pytest

from modal_loopback.server import TOKEN, serve, variables
from support import PROFINE

NET = """
import os
import torch

def double(x):
    if len(x) == 4:
        os._exit(3)
    return x * 2
"""


@pytest.mark.slow
def test_a_profile_and_a_sweep_that_crashes_half_way(project, tmp_path):
    project.write("net.py", NET)
    own = {k: v for k, v in os.environ.items() if not k.startswith(("MODAL_", "HF_"))}
    with serve(tmp_path.resolve() / "modal") as modal:

        def record(command, *flags):
            target = ["net.py:double", "--input=2,8", "--hardware=1x_t4", "--yes", "--json"]
            env = {**own, **variables(modal), **TOKEN}
            return json.loads(subprocess.check_output([PROFINE, command, *target, *flags], env=env))

        profile = record("profile", "--steps=8")
        rows = record("sweep", "--runtimes=eager", "--batch-sizes=1,2,4")["rows"]
        assert not modal.alive
    assert (profile["hardware"], profile["lines"][0]["line"]) == ("1x_t4", 8)
    assert [bool(row["throughput"]) for row in rows] == [True, True, False]
