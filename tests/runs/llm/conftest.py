import shutil
from types import SimpleNamespace

import pytest

from llm_cases import FEATURES, NO_RULES, SCRIPT
from llm_loopback import Loopback
from profine_ls.cli.main import run
from support import FEW_STEPS, Sandbox


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every provider leads here, with its key in the environment."""
    loopback = Loopback()
    for name, value in loopback.environment.items():
        monkeypatch.setenv(name, value)
    yield loopback
    loopback.close()


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return ("--provider", request.param)


@pytest.fixture(scope="session")
def without_a_provider(tmp_path_factory):
    """One `optimize`, whose profile the tests share, and the requests that it made."""
    sandbox, loopback = Sandbox(tmp_path_factory.mktemp("profiled").resolve()), Loopback()
    sandbox.write("train.py", SCRIPT)
    sandbox.write("features.py", FEATURES)
    sandbox.write("pyproject.toml", NO_RULES)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(sandbox.root)
        for name, value in loopback.environment.items():
            patch.setenv(name, value)
        assert run(["optimize", "train.py", "--run-unseen", *FEW_STEPS]) == 0
    loopback.close()
    return SimpleNamespace(root=sandbox.root, requests=loopback.requests)


@pytest.fixture
def profiled(project, without_a_provider):
    shutil.copytree(without_a_provider.root, project.root, dirs_exist_ok=True)
    project.write("pyproject.toml", "")
    return project
