"""The gate, on real commits."""

import json

import pytest

from repositories import commit
from support import FEW_STEPS, contents_of, quick_script

GATE = ("benchmark", "train.py", "--base", "HEAD~1", *FEW_STEPS, "--fail-on", "slower,incorrect")
LOADING = "def load():\n    time.sleep(0.01)\n"


def test_a_slower_commit_fails_with_its_line_although_code_moved(project):
    old = quick_script(imports="import time", setup=LOADING, step="load()", steps=60)
    project.write("train.py", old)
    commit(project.root)
    project.write("data.py", f"import time\n\n\n{LOADING}    time.sleep(2 / 100)  # @someone\n")
    project.write("train.py", old.replace(LOADING, "from data import load\n"))
    commit(project.root)
    untouched = contents_of(project.root)

    result = project.profine(*GATE, "--markdown", "../comment.md")
    record = json.loads(project.read("profine_output/benchmark/benchmark_comparison.json"))
    assert (result.code, record["gate"]["failed_on"]) == (1, ["slower"])
    assert [(line["file"], line["line"]) for line in record["slower_lines"]] == [("data.py", 6)]
    assert "data.py:6" in result.out and "The gate failed" in result.out
    comment = project.read("../comment.md")
    assert "| data.py\\:6 | new |" in comment and "@someone" not in comment
    assert contents_of(project.root) == untouched


def test_the_baseline_sees_its_own_data_and_none_of_the_new_files(project):
    setup = "rate = float(open('rate.txt').read()) * (2 if os.path.exists('double') else 1)"
    project.write("train.py", quick_script(imports="import os", setup=setup, steps=12))
    project.write("rate.txt", "0.02")
    project.write("tools/unrelated.py", "A = 1\n")
    commit(project.root)
    project.write("rate.txt", "0.01")
    project.write("double", "")
    project.write("tools/unrelated.py", "def (:\n")
    commit(project.root)
    result = project.profine("--json", *GATE, "--budget", 0, "--max-slowdown", "5000%")
    record = json.loads(result.out)
    assert (result.code, record["equivalence"]["status"], record["diff"]) == (0, "same", "")

    project.write("rate.txt", "0.02")
    result = project.profine(*GATE, "--budget", 0)
    assert result.code == 1 and "The gate failed: the training changed." in result.out


@pytest.mark.parametrize("use", ["open('rates.py').read()", "import rates"])
def test_the_gate_does_not_pass_on_a_file_whose_older_form_it_lacks(project, use):
    # The real folder is on the path, as after an editable install.
    imports = f"import sys\nsys.path.append({str(project.root)!r})\n{use}"
    project.write("train.py", quick_script(imports=imports))
    for target in ("low.py", "high.py"):
        project.write(target, "")
        (project.root / "rates.py").unlink(missing_ok=True)
        (project.root / "rates.py").symlink_to(target)
        commit(project.root)
    assert "rates.py, whose older form is a link" in project.error(*GATE)
