"""The main job, on each interpreter in PROFINE_PYTHONS. `make test-versions` runs this."""

import os
import subprocess

import pytest

from checked_scripts import SCRIPTS
from profine_ls.records.profile import ProfileRecord
from support import FEW_STEPS, hooks_missing_in, quick_script, top_line

PYTHONS = os.environ.get("PROFINE_PYTHONS", "").split()
NO_PYTHON = pytest.param(None, marks=pytest.mark.skip(reason="set PROFINE_PYTHONS"))
SLOW_BATCHES = "import numpy as np\n" + (SCRIPTS / "augmented.py").read_text().replace(
    "        return self.rows[i] +",
    "        torch.tensor([np.ones(10_000) for _ in range(2)])\n        return self.rows[i] +",
)


@pytest.fixture(params=PYTHONS or [NO_PYTHON])
def python(request, project):
    project.write("pyproject.toml", f"[tool.profine]\npython = '{request.param}'")
    return request.param


def test_torch_has_everything_on_the_hubs_list(python):
    assert hooks_missing_in(python) == []


def test_optimize_finds_the_slow_line_and_proves_its_fix(project, python):
    project.write(
        "pyproject.toml", project.read("pyproject.toml") + "\nselect = ['tensor_from_arrays']"
    )
    project.write("train.py", SLOW_BATCHES)
    record = project.record("optimize", "train.py", *FEW_STEPS)
    assert [edit["rule"] for edit in record["accepted"]] == ["tensor_from_arrays"], record[
        "rejected"
    ]
    profile = project.context.store.load(ProfileRecord)
    assert str(profile.lines[0]) == "{}:{}".format(*project.place_of("train.py", "10_000"))
    has_kineto = "import torch; assert torch.autograd.kineto_available()"
    is_traced = subprocess.run([python, "-c", has_kineto], capture_output=True).returncode == 0
    assert any(line.backward_ms for line in profile.lines) == is_traced
    assert profile.facts


EDITS = {
    "compile": ("model(noisy)", "compiled(noisy)", "same"),
    "bf16": ("nn.functional.mse", "with torch.autocast('cpu'): loss = nn.functional.mse", "same"),
    "mistake": ("model(noisy)", "compiled(noisy * 1.01)", "different"),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", EDITS)
def test_the_check_is_right(project, python, name):
    old, new, status = EDITS[name]
    script = (SCRIPTS / "augmented.py").read_text()
    edited = script.replace(old, new).replace(
        "optimizer =", "compiled = torch.compile(model)\noptimizer ="
    )
    if name == "bf16":
        edited = script.replace(old, new).replace(
            "clean).backward()", "clean)\n        loss.backward()"
        )
    project.write("train.py", script)
    project.write("edited.py", edited)
    record = project.record(
        "benchmark", "train.py", "--optimized", "edited.py", *FEW_STEPS, "--budget", 0
    )
    assert record["equivalence"]["status"] == status, record["equivalence"]["reasons"]


def test_syntax_that_only_the_scripts_python_knows_is_profiled(project, python):
    if subprocess.run([python, "-c", "type Rate = float"], capture_output=True).returncode:
        pytest.skip("it needs Python 3.12")
    script = quick_script(imports="import time\ntype Rate = float", step="time.sleep(0.01)")
    project.write("train.py", script)
    record = project.record("profile", "train.py", *FEW_STEPS)
    assert top_line(record) == project.place_of("train.py", "sleep")
