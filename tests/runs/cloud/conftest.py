import json
import os
import subprocess

import pytest

from modal_loopback.server import TOKEN, serve, variables
from support import PROFINE


class Laptop:
    """Runs the command line in a process of its own, against the loopback server."""

    def __init__(self, project, modal):
        self.project, self.modal = project, modal
        own = {k: v for k, v in os.environ.items() if not k.startswith(("MODAL_", "HF_"))}
        self.env = {**own, **variables(modal), **TOKEN}

    def start(self, *arguments):
        command = [PROFINE, "--json", *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.project.root, env=self.env, text=True, **pipes)

    def run(self, *arguments):
        process = self.start(*arguments)
        self.out, self.err = process.communicate()
        assert "Traceback (most recent" not in self.err or "-v" in arguments, self.err
        return process.returncode

    def record(self, *arguments):
        assert self.run(*arguments) == 0, self.err
        return json.loads(self.out)

    def error(self, *arguments):
        assert self.run(*arguments) == 2, self.err
        return self.err.partition("error: ")[2]

    def configure(self, text):
        self.project.write("pyproject.toml", f"[tool.profine.modal]\n{text}")


@pytest.fixture
def modal(tmp_path):
    with serve(tmp_path.resolve() / "modal") as state:
        yield state


@pytest.fixture
def laptop(project, modal):
    return Laptop(project, modal)
