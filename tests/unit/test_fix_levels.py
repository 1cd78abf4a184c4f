"""Which fixes may be applied without a trial."""

import sys

import pytest

from rule_cases import CATALOG, cases, issues_of, program_of

IMPORTS = "import numpy as np\nimport torch\n"
STACKING = "x = torch.tensor([np.ones(2) for _ in range(2)])\n"
MOVING = "class Net(torch.nn.Module):\n    def forward(self, x):\n        return torch.ones(2){}\n"
TRAINING = """
import torch
def norm(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
def swish(x):
    return x * torch.sigmoid(x)
"""
UNSAFE = ("check", "train.py", "--fix", "--unsafe-fixes")


def levels(code, rule, files=None):
    return [issue.fix_level for issue in issues_of(program_of(code, files), rule)]


def test_an_exact_fix_needs_proof_unless_its_lines_prove_it():
    lints = (case for case in cases("fixes") if CATALOG[case["rule"]].kind == "lint")
    exact = (case for case in lints if CATALOG[case["rule"]].edit_class == "exact")
    untried = {c["rule"] for c in exact if set(levels(c["code"], c["rule"])) - {"needs_proof"}}
    assert untried == {"tensor_from_arrays", "create_on_device"}


@pytest.mark.parametrize(
    ("rule", "code", "spoiler"),
    [
        ("tensor_from_arrays", STACKING, "range = lambda _: ()"),
        ("tensor_from_arrays", STACKING, "from helpers import *"),
        ("tensor_from_arrays", STACKING, "np.ones = lambda _: np.zeros((0, 4))"),
        ("create_on_device", MOVING.format(".to('cuda')"), "torch.Tensor.to = lambda x, _: x"),
        ("create_on_device", MOVING.format(".to('cuda')"), "setattr(torch.Tensor, 'to', max)"),
        ("create_on_device", MOVING.format(".to('cuda')"), "import without_gpu"),
        ("create_on_device", "device = 'cuda'\n" + MOVING.format(".to(device)"), "device = x"),
    ],
)
def test_a_name_that_may_mean_something_else_proves_nothing(rule, code, spoiler):
    files = {"without_gpu.py": "from torch import Tensor\nTensor.to = lambda x, _: x"}
    assert levels(f"{IMPORTS}torch.backends.cudnn.benchmark = True\n{code}", rule) == ["safe"]
    assert levels(f"{IMPORTS}{spoiler}\n{code}", rule, files) == ["needs_proof"]


@pytest.mark.parametrize("move", [".to(x.device)", ".to(self.device)", ".cuda()"])
def test_a_move_that_only_a_name_vouches_for_needs_proof(move):
    assert levels(IMPORTS + MOVING.format(move), "create_on_device") == ["needs_proof"]


def test_only_what_was_applied_is_reported_as_fixed(project):
    unproven = "def rows(sizes):\n    return torch.tensor([np.ones(size) for size in sizes])\n"
    project.write("a.py", IMPORTS + unproven + STACKING)
    record = project.record("check", "--fix", "--unsafe-fixes")
    assert [found["line"] for found in record["fixed"]] == [5]
    assert [(found["line"], found["fix_level"]) for found in record["findings"]] == [
        (4, "needs_proof")
    ]
    assert unproven in project.read("a.py")


def test_fixed_findings_keep_their_lines_when_an_earlier_fix_adds_one(project):
    names = "from torch import rsqrt, sigmoid"
    project.write("train.py", TRAINING.replace("torch.", "").replace("import torch", names))
    found = project.record("check")["findings"]
    assert project.record(*UNSAFE)["fixed"] == found
    assert "import torch.nn.functional as F" in project.read("train.py")


def install_torch(project, folder, version):
    """It cannot be imported, and need not be."""
    project.write(f"{folder}/torch/__init__.py", "raise SystemExit(1)")
    project.write(f"{folder}/torch/version.py", f"__version__ = '{version}'\n")
    return f"env.PYTHONPATH = '{folder}'\n"


@pytest.mark.parametrize(
    ("version", "declined"),
    [
        ("2.4.0a0+git1234", set()),
        ("2.3.1+cu121", {"native_rms_norm"}),
        ("1.6.0", {"native_rms_norm", "native_silu"}),
    ],
)
def test_unsafe_fixes_suit_the_interpreters_torch(project, version, declined):
    project.write("train.py", TRAINING)
    project.write("pyproject.toml", "[tool.profine]\n" + install_torch(project, "old", version))
    record = project.record(*UNSAFE)
    assert {found["rule"] for found in record["findings"]} == declined
    assert all(found["obstacle"]["code"] == "torch_is_old" for found in record["findings"])
    assert len(record["fixed"]) == 2 - len(declined)
    assert ("rms_norm" in project.read("train.py")) == (not declined)


def test_a_scripts_own_interpreter_counts(project):
    project.write("train.py", TRAINING)
    own = install_torch(project, "old", "2.1.0")
    project.write("pyproject.toml", f"[tool.profine.scripts.'train.py']\n{own}")
    assert "the project's interpreter has 2.1" in project.profine(*UNSAFE).out
    assert "rms_norm" not in project.read("train.py")


def test_an_unknown_torch_gets_no_fix_that_needs_a_release(project):
    project.write("train.py", TRAINING)
    project.write("queue", "#!/bin/sh\ntouch started").chmod(0o755)
    project.write("pyproject.toml", "[tool.profine]\npython = './queue python'")
    assert "--python" in project.profine(*UNSAFE).out
    assert project.read("train.py") == TRAINING
    assert not (project.root / "started").exists()
    install_torch(project, "new", "2.13.0")
    project.write("pyproject.toml", project.read("pyproject.toml") + "\nenv.PYTHONPATH = 'new'")
    assert project.profine(*UNSAFE, "--python", sys.executable).code == 0


def test_safe_fixes_start_no_interpreter(project):
    project.write("train.py", IMPORTS + STACKING)
    project.write(".venv/bin/python", "#!/bin/sh\ntouch started").chmod(0o755)
    project.write("pyproject.toml", "[tool.profine]\npython = '.venv'")
    assert project.record("check", "--fix")["fixed"]
    assert not (project.root / "started").exists()
    project.profine(*UNSAFE)
    assert (project.root / "started").exists()
