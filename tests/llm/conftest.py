import shutil

import pytest

from llm_cases import FEATURES, SCRIPT
from llm_loopback import Loopback
from profine_ls.settings.project import RunSettings
from profine_ls.workflows.profile import profile
from support import Sandbox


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
def _profiled(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("profiled").resolve())
    sandbox.write("train.py", SCRIPT)
    sandbox.write("features.py", FEATURES)
    profile(sandbox.context, "train.py", RunSettings(steps=8, warmup=2))
    return sandbox.root


@pytest.fixture
def profiled(project, _profiled):
    shutil.copytree(_profiled, project.root, dirs_exist_ok=True)
    return project
