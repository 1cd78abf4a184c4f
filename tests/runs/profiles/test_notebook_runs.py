"""Notebooks that really run."""

import json
import sys

import pytest

from notebooks import notebook
from support import FEW_STEPS, contents_of

TRAINING = """\
%%time
model = Net()
for step in range(10_000):
    model.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    time.sleep(0.02)
    for p in model.parameters(): p.data -= 0.01 * p.grad"""
NET = """\
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def forward(self, x):
        return self.layer(x)"""


def test_cells_run_in_order_as_jupyter_would_but_without_the_shell(project, monkeypatch, tmp_path):
    kernel = project.write("env/bin/python", f'#!/bin/sh\nKERNEL=1 exec {sys.executable} "$@"\n')
    kernel.chmod(0o755)
    project.write("jupyter/kernels/mine/kernel.json", json.dumps({"argv": [str(kernel)]}))
    monkeypatch.setenv("JUPYTER_PATH", str(project.root / "jupyter"))
    project.write("work/data/words.txt", "beside")
    project.write("work/tools.py", "from_script = 2")
    cells = [
        "%pip install nothing\n!touch installed\nlisted = !ls\n%matplotlib inline",
        "%%writefile made.py\nvalue = 1",
        "from __future__ import annotations\nimport os, time\nimport torch, made\n%run tools.py",
        "name = 'data'\n%cd {name}\n%env SIZE=$name",
        "assert (made.value, from_script, listed) == (1, 2, [])\n"
        "assert (os.environ['SIZE'], os.environ['KERNEL']) == ('data', '1')\n"
        "assert not os.path.exists('../installed') and 'colab' not in str(get_ipython())\n"
        "%time display(open('words.txt').read())",
        NET,
        TRAINING,
    ]
    project.write("work/train.ipynb", notebook(*cells, kernel="mine"))
    before = contents_of(project.root)

    result = project.profine("profile", "work/train.ipynb", *FEW_STEPS)
    assert result.code == 0, result.err
    assert "It skips 4 lines: `%pip install nothing` (cell 2, line 1), `!touch" in result.err
    assert result.out.splitlines()[0].startswith("work/train.ipynb, cell 8, line 6 ")
    assert contents_of(project.root) == before
    (snapshot,) = project.root.glob("profine_output/runs/*/source/work/train.ipynb")
    assert "stdout" not in snapshot.read_text()

    # What was measured keeps its cell, although the notebook now has another above it.
    project.write("work/train.ipynb", notebook("", *cells, kernel="mine"))
    assert "work/train.ipynb, cell 8, line 6" in project.profine("interpret").out
    assert "work/train.ipynb, cell 9, line 3" in project.profine("read", "work/train.ipynb").out


@pytest.mark.slow
def test_a_profile_keeps_to_one_of_several_trainings(project):
    trial = "Net()(torch.ones(4)).sum().backward()"
    short = TRAINING.replace("10_000", "30")
    project.write("a.ipynb", notebook("import time, torch", NET, trial, short, "1", TRAINING))
    for flags, cell in (((), 5), (("--step-line", "7:3", *FEW_STEPS), 7)):
        lines = project.record("profile", "a.ipynb", *flags)["lines"]
        assert {line["cell"] for line in lines} == {3, cell}


def test_a_crash_names_its_cell(project):
    project.write("a.ipynb", notebook("def load():\n    return {}['key']", "!ls\nload()"))
    message = project.error("profile", "a.ipynb")
    assert message.startswith("a.ipynb, cell 2, line 2: The script crashed: KeyError")


def test_a_module_is_profiled_without_its_notebooks_training(project):
    project.write("a.ipynb", notebook("!ls\nimport torch", NET, TRAINING))
    profile = project.record("profile", "a.ipynb:Net", "--input", "8,4", *FEW_STEPS)
    assert (3, 6) in [(line["cell"], line["cell_line"]) for line in profile["lines"]]


def test_a_benchmark_names_the_cell_that_changed_the_training(project):
    training = TRAINING.replace("time.sleep(0.02)", "pass")
    project.write("a.ipynb", notebook("import torch", NET, training))
    project.write(
        "b.ipynb", notebook("# new\nimport torch", NET.replace("r(x)", "r(2 * x)"), training)
    )
    record = project.record("benchmark", "a.ipynb", "--optimized", "b.ipynb", *FEW_STEPS)
    location = record["equivalence"]["location"]
    assert (record["verdict"], location["cell"], location["cell_line"]) == ("incorrect", 3, 6)
