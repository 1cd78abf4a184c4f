import json
import os
import subprocess
import sys

import pytest

from support import FEW_STEPS, PROFINE, contents_of, top_line, training_script


@pytest.mark.parametrize(("script", "line"), [("misplaced_blame.py", 18), ("starved_cnn.py", 22)])
def test_the_top_line_of_an_example(project, script, line):
    project.copy_example(script)
    record = project.record("profile", script)
    assert top_line(record) == (script, line)
    assert record["step_timing"] == "clean"
    assert record["timed_steps"] >= 30
    shares = sum(cost["share"] for cost in record["lines"])
    assert shares + record["unattributed_share"] == pytest.approx(1)
    assert record["unattributed_share"] < 0.02


def test_backward_work_is_charged_to_forward_lines_in_other_files(project):
    project.copy_example("char_lm")
    before = contents_of(project.root)
    record = project.record("profile", "train.py", "--steps", 20, "--", "--dropout", "0")
    lines = {(cost["file"], cost["line"]): cost for cost in record["lines"]}
    forward = sum(cost["backward_ms"] for cost in record["lines"] if cost["file"] == "model.py")
    assert forward > 2 * lines[project.place_of("train.py", "loss.backward()")]["cost_ms"]
    assert 0 < lines["model.py", 41]["backward_ms"] < lines["model.py", 41]["cost_ms"]
    assert lines["model.py", 41]["device_ms"] is None
    assert (record["warmup_steps"], record["timed_steps"]) == (10, 10)
    assert record["arguments"] == ["--dropout", "0"]
    assert contents_of(project.root) == before

    run = project.root / "profine_output" / "runs" / record["run_id"]
    assert (run / "source" / "model.py").read_bytes() == before["model.py"]
    assert (run / "ranks" / "0" / "trace.json.gz").is_file()
    assert json.loads(project.read("profine_output/profile/profile_record.json")) == record
    assert project.read("profine_output/.gitignore") == "*\n"


def test_losses_are_the_scripts_own(project):
    script = training_script(
        imports="import torch; torch.manual_seed(1)", step="print(loss.item())"
    )
    alone = subprocess.check_output([sys.executable, "-c", script.replace("10000", "8")])
    project.write("train.py", script)
    assert project.record("profile", "train.py", *FEW_STEPS)["losses"] == [
        *map(float, alone.split())
    ]


def test_the_script_runs_as_python_would_run_it(project, monkeypatch):
    (project.root.parent / "data").mkdir()
    (project.root.parent / "data" / "rows.txt").write_text("rows")
    project.write("jobs/local.txt", "local")
    project.write("src/helper.py", "")
    project.write("hooks/sitecustomize.py", "import builtins; builtins.hooked = True")
    project.write("pyproject.toml", '[tool.profine.scripts."src/train.py"]\nenv = {MODE = "fast"}')
    checks = """
        import os, sys, helper
        assert __name__ == "__main__" and sys.argv == ["../src/train.py", "a b", "--json"]
        assert open("local.txt").read() == "local" and open("../../data/rows.txt").read() == "rows"
        assert hooked and os.environ["MODE"] == "fast" and sys.stdin.read() == ""
        assert "torch" not in sys.modules
    """
    project.write("src/train.py", training_script(imports=checks))
    monkeypatch.chdir(project.root / "jobs")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "hooks"))
    record = project.record("profile", "../src/train.py", *FEW_STEPS, "--", "a b", "--json")
    assert record["script"] == "src/train.py"


def test_a_short_script_is_profiled_within_its_steps(project):
    project.write(
        "train.py", training_script(steps=9, step="time.sleep(0.03)", imports="import time")
    )
    record = project.record("profile", "train.py")
    assert top_line(record) == project.place_of("train.py", "sleep")
    assert "ends after 9 steps" in record["warnings"][0]


@pytest.mark.slow
def test_a_hot_python_loop_keeps_its_cost_without_flooding_the_trace(project):
    loop = "total = 0\nfor index in range(100_000):\n    total += index * index % 7"
    project.write("train.py", training_script(step=loop))
    record = project.record("profile", "train.py", *FEW_STEPS)
    first = project.place_of("train.py", "for index")[1]
    assert sum(cost["share"] for cost in record["lines"] if cost["line"] >= first) > 0.7
    (trace,) = (project.root / "profine_output").rglob("trace.json.gz")
    assert trace.stat().st_size < 100_000


def test_waiting_for_loader_workers_is_charged_to_the_dataset(project):
    setup = """
        import time
        class Slow(torch.utils.data.Dataset):
            def __len__(self):
                return 10_000
            def __getitem__(self, index):
                time.sleep(0.03)
                return index
        batches = iter(torch.utils.data.DataLoader(Slow(), num_workers=1))
    """
    project.write("train.py", training_script(setup=setup, step="next(batches)"))
    record = project.record("profile", "train.py", *FEW_STEPS)
    assert top_line(record) == project.place_of("train.py", "sleep")
    assert record["lines"][0]["worker_ms"] >= 30


def test_a_script_that_swallows_everything_is_still_stopped(project):
    script = training_script().replace(
        "    optimizer.step()",
        "    try:\n        optimizer.step()\n    except BaseException:\n        pass",
    )
    project.write("train.py", script.replace("10000", "10**9"))
    assert project.record("profile", "train.py", *FEW_STEPS)["timed_steps"] == 6


def test_the_command_line_never_loads_torch(project):
    project.copy_example("starved_cnn.py")
    env = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [PROFINE, "edit", "starved_cnn.py"], env=env, capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "libcst" in loaded
    assert "torch" not in loaded
