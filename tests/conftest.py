import os
import signal

# Before torch loads, here or in any script: tests run side by side on few cores.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest

from support import IS_SIMULATED, Sandbox

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_runtest_setup(item):
    if not item.get_closest_marker("gpu"):
        return
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device; `make test-simulated-gpu` has one")
    if item.get_closest_marker("real_gpu" if IS_SIMULATED else "simulated_gpu"):
        pytest.skip(f"needs {'a real' if IS_SIMULATED else 'the simulated'} GPU")


@pytest.fixture(scope="session", autouse=True)
def simulated_card(tmp_path_factory):
    """The processes of one test share a simulated card's memory, as they would a real one's."""
    card = tmp_path_factory.mktemp("card") / "memory"
    card.touch()
    os.environ["SIMULATED_GPU_SHARED"] = str(card)


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """An empty project, as the current directory."""
    sandbox = Sandbox(tmp_path.resolve() / "project", capsys)
    monkeypatch.chdir(sandbox.root)
    return sandbox
