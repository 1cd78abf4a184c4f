import json
import os
import subprocess
import sys

import pytest

from cluster import serve, why_not_possible
from support import PROFINE, wait_until


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    if why_not := why_not_possible():
        assert "CI" not in os.environ or os.getuid(), why_not
        pytest.skip(why_not)
    with serve(tmp_path_factory.getbasetemp().resolve()) as served:
        yield served


@pytest.fixture
def cluster(hosts, project, monkeypatch):
    """The hosts, within reach of the project. Each test must leave them as it found them."""
    monkeypatch.setenv("PATH", f"{hosts.programs}{os.pathsep}{os.environ['PATH']}")
    scratch = project.root.parent / "scratch"

    def configure(runner, **values):
        values = {"python": sys.executable, **values}
        values |= {"scratch": str(scratch)} if runner == "slurm" else {}
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        project.write("pyproject.toml", f"[tool.profine.{runner}]\n{lines}")

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([PROFINE, *arguments], cwd=project.root, text=True, **pipes)

    def left():
        return [*hosts.processes(), *hosts.jobs(), *hosts.files(), *scratch.glob("*")]

    hosts.configure, hosts.start, hosts.left = configure, start, left
    yield hosts
    hosts.set_link("up")
    try:
        wait_until(lambda: not left(), 60)
    finally:
        assert not left()
