import os
import signal

# Before torch loads, here or in any script: tests run side by side on few cores.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from support import Sandbox

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """An empty project, as the current directory."""
    sandbox = Sandbox(tmp_path.resolve() / "project", capsys)
    monkeypatch.chdir(sandbox.root)
    return sandbox
