"""The gate's decision, the lines that it names, and the output for pull requests."""

import json
import os
import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from profine_ls.comparison.gate import Gate
from profine_ls.comparison.lines import compared_lines, to_blame
from profine_ls.records.changes import Speedup
from profine_ls.records.profile import LineCost
from profine_ls.report.gate import decision
from profine_ls.source.text import SourceFile
from support import PROFINE, REPOSITORY

SLOW_CODE = "import numpy as np\nimport torch\nx = torch.tensor([np.ones(2), np.ones(2)])\n"
BOTH = "slower incorrect"


def interval(low, estimate, high):
    return Speedup(estimate=estimate, low=low, high=high)


@pytest.mark.parametrize(
    ("fail_on", "limit", "training", "speedup", "failed_on"),
    [
        (BOTH, None, "same", (0.8, 0.83, 0.86), ["slower"]),
        (BOTH, None, "unknown", (0.8, 0.83, 0.86), ["incorrect", "slower"]),
        (BOTH, None, "different", (0.5, 0.6, 0.7), ["incorrect"]),
        (BOTH, None, "same", (0.85, 0.95, 1.05), ["slower"]),
        (BOTH, 10, "same", (0.6, 0.83, 1.15), ["slower"]),
        (BOTH, 10, "same", (0.85, 0.95, 1.05), []),
        (BOTH, None, "same", (0.97, 0.98, 0.99), []),
        (BOTH, None, "unknown", (0.99, 1, 1.01), ["incorrect"]),
        ("slower", None, "unknown", (0.99, 1, 1.01), []),
        ("slower", None, "different", (0.8, 0.83, 0.86), ["slower"]),
        ("slower", None, "different", (0.99, 1, 1.01), []),
        ("incorrect", None, "same", (0.4, 0.5, 0.6), []),
        ("inconclusive", None, "same", (0.85, 0.95, 1.05), ["inconclusive"]),
        ("inconclusive", None, "unknown", (1.9, 2, 2.1), ["inconclusive"]),
        ("inconclusive", None, "same", (0.99, 1, 1.01), []),
        ("", 19, "same", (0.82, 1 / 1.2, 0.84), ["slower"]),
        ("slower", 21, "same", (0.82, 1 / 1.2, 0.84), []),
        ("inconclusive", 25, "same", (0.85, 0.95, 1.05), []),
        ("inconclusive", 10, "same", (0.85, 0.95, 1.05), ["inconclusive"]),
        ("", 0, "same", (0.98, 0.99, 1.001), ["slower"]),
    ],
)
def test_the_decision(fail_on, limit, training, speedup, failed_on):
    sameness = SimpleNamespace(status=training)
    record = SimpleNamespace(speedup=interval(*speedup), equivalence=sameness)
    result = Gate(frozenset(fail_on.split()), limit).judge(record)
    assert (result.failed_on, result.passed) == (failed_on, not failed_on)


def test_timing_goes_on_while_the_limit_is_within_the_interval():
    gate = Gate(max_slowdown=10)
    assert not gate.is_enough(interval(0.8, 0.88, 0.97))
    assert gate.is_enough(interval(0.7, 0.8, 0.9)) and gate.is_enough(interval(0.92, 1, 1.09))
    assert not Gate(max_slowdown=0.5).is_enough(interval(0.98, 0.99, 1.001))


@pytest.mark.parametrize(
    ("training", "speedup", "words"),
    [
        ("unknown", (0.99, 1, 1.01), "failed: it is unknown whether it trains the same."),
        ("same", (0.6, 0.8, 1.1), "failed: the step probably takes 25% longer"),
    ],
)
def test_a_failure_from_doubt_claims_no_proof(training, speedup, words):
    sameness = SimpleNamespace(status=training)
    record = SimpleNamespace(speedup=interval(*speedup), equivalence=sameness)
    assert words in decision(record, Gate(frozenset(BOTH.split())).judge(record))


def version(**files):
    """Each file is a list of lines with their costs."""
    total = sum(ms for lines in files.values() for _, ms in lines)
    unknown = {"host_ms": 0, "device_ms": None, "backward_ms": None}
    costs = [
        LineCost(file=path, line=number, share=ms / total, cost_ms=ms, **unknown)
        for path, lines in files.items()
        for number, (_, ms) in enumerate(lines, 1)
        if ms
    ]
    texts = {path: "".join(f"{text}\n" for text, _ in lines) for path, lines in files.items()}
    return costs, {path: SourceFile(path, text) for path, text in texts.items()}


def test_code_that_only_moved_is_not_blamed():
    before, old = version(
        train=[
            ("x = load(index)", 4),
            ("y = attention(x, mask)", 9),
            ("z = head(y)", 3),
            ("s()", 1),
        ]
    )
    after, new = version(
        train=[("# a comment", 0), ("s()", 1), ("x = load(index, resize=2)", 6), ("log(x)", 1)],
        net=[("def f():", 0), ("    y = attention(x, masks)", 9.1), ("    z = head(y)", 3)],
    )
    blamed = to_blame(list(compared_lines(before, after, old, new)), slowdown_ms=3.1)
    assert [(str(line), line.before_ms, line.after_ms) for line in blamed] == [
        ("train:3", 4, 6),
        ("train:4", None, 1),
    ]


@pytest.mark.parametrize(("hot_ms", "new_ms", "blamed"), [(7.5, 1.5, [2]), (8.2, 0.1, [1])])
def test_a_costly_lines_jitter_is_not_blamed(hot_ms, new_ms, blamed):
    before, old = version(train=[("forward()", 7)])
    after, new = version(train=[("forward()", hot_ms), ("log(x)", new_ms)])
    lines = to_blame(list(compared_lines(before, after, old, new)), hot_ms + new_ms - 7)
    assert [line.line for line in lines] == blamed


def test_sarif_places_a_finding_from_the_current_folder(project):
    project.write("sub project/pyproject.toml", "")
    project.write("sub project/ü.py", SLOW_CODE)
    project.write("sub project/broken.py", "def (:\n")
    result = project.profine("check", "sub project", "--output-format", "sarif")
    (run,) = json.loads(result.out)["runs"]
    (found,) = run["results"]
    assert found["ruleId"] == run["tool"]["driver"]["rules"][0]["id"] == "tensor_from_arrays"
    assert found["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "sub%20project/%C3%BC.py"},
        "region": {"startLine": 3, "startColumn": 5},
    }
    assert (result.code, run["invocations"][0]["executionSuccessful"]) == (2, False)


def test_a_files_name_cannot_start_another_workflow_command(project):
    project.write("a,b\n::error::100%.py", SLOW_CODE)
    result = project.profine("check", "--output-format", "github")
    (line,) = result.out.splitlines()
    place = "file=a%2Cb%0A%3A%3Aerror%3A%3A100%25.py,line=3,col=5::"
    assert result.code == 1
    assert line.startswith(f"::warning title=Profine (tensor_from_arrays),{place}")


def documented_workflow():
    page = (REPOSITORY / "docs/pull-requests.md").read_text("utf-8")
    return re.search(r"```yaml\n(name:.*?)```", page, re.DOTALL)[1]


def documented_step(words):
    steps = yaml.safe_load(documented_workflow())["jobs"]["gate"]["steps"]
    (step,) = (step for step in steps if words in step.get("run", ""))
    return step["run"]


def test_a_file_that_does_not_parse_does_not_stop_the_documented_workflow(project):
    project.write("slow.py", SLOW_CODE)
    project.write("old.py", "import torch\nprint 'hello'\n")
    env = {**os.environ, "PATH": f"{PROFINE.parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-e", "-c", documented_step("profine check")]
    result = subprocess.run(command, env=env, text=True, capture_output=True)
    assert result.returncode == 0
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["::warning"] * 2


def test_the_documented_workflow_installs_profine_apart_from_the_projects_pins():
    assert documented_step("PROFINE_SOURCE") == 'pipx install "$PROFINE_SOURCE"'


def test_the_documented_workflow_passes_actionlint():
    own = REPOSITORY / ".tools/actionlint/bin"
    if not (actionlint := shutil.which("actionlint", path=own) or shutil.which("actionlint")):
        pytest.skip("actionlint is not installed")
    workflow = documented_workflow()
    result = subprocess.run([actionlint, "-"], input=workflow, text=True, capture_output=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_the_pre_commit_hook_checks_the_files_that_it_is_given(project):
    (hook,) = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    _, *arguments = shlex.split(hook["entry"])
    project.write("slow.py", SLOW_CODE)
    project.write("clean.py", "")
    assert [project.profine(*arguments, name).code for name in ("slow.py", "clean.py")] == [1, 0]


def test_the_released_history_is_listed_and_compared(project):
    assert "No run is stored" in project.profine("runs").out
    released = REPOSITORY / "tests/data/released/3e1af94/output"
    shutil.copytree(released, project.root / "profine_output")
    listed = project.record("runs")["runs"]
    assert {each["run"]["id"] for each in listed} == {p.name for p in released.glob("runs/*")}
    assert project.record("runs", "other.py")["runs"] == []
    later, *_, earlier = (each["run"]["id"] for each in listed if each["step_ms"])
    compared = project.record("compare", later[-4:], earlier)
    assert [compared[side]["run"]["id"] for side in ("before", "after")] == [earlier, later]
    assert "no verdict" in project.profine("compare", earlier, later).out
    assert later in project.profine("runs").out
    assert "fits several" in project.error("compare", "2026", later)
    assert "no run 'nothing'" in project.error("compare", "nothing", later)
