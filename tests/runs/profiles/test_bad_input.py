"""Each failure is one message with its cause, and the user's own file and line."""

import re
import shutil
import venv
from pathlib import Path

import pytest

from support import FEW_STEPS, training_script


@pytest.mark.parametrize("command", ["read", "profile", "edit", "benchmark", "optimize"])
def test_a_missing_file_and_a_syntax_error(project, command):
    assert project.error(command, "nothing.py") == "nothing.py: No such file."
    project.write("train.py", "import torch\n\ndef main(:\n")
    assert project.error(command, "train.py").startswith("train.py:3: Syntax error")


def test_a_syntax_error_in_an_imported_file(project):
    project.write("model.py", "\nclass Net(:\n")
    project.write("train.py", "import model\n")
    assert project.error("profile", "train.py").startswith("model.py:2: The script crashed: Syntax")


def test_an_interpreter_without_torch(project, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    project.write("train.py", training_script())
    python = tmp_path / "bare" / "bin" / "python"
    assert f"{python} cannot import torch" in project.error(
        "profile", "train.py", "--python", python
    )
    assert "does not exist" in project.error("profile", "train.py", "--python", "no-such-python")


def test_a_torch_that_the_probe_cannot_attach_to(project):
    project.write("old/torch/__init__.py", "__version__ = '1.13'")
    project.write("pyproject.toml", '[tool.profine]\nenv = {PYTHONPATH = "old"}')
    project.write("train.py", training_script())
    assert "torch 1.13; it needs 2.1" in project.error("profile", "train.py")


def test_a_module_of_the_project_that_is_not_on_the_path(project):
    project.write("library/__init__.py", "")
    project.write("jobs/train.py", "import library")
    assert "The project has library/__init__.py" in project.error("profile", "jobs/train.py")


def test_a_crash_names_the_innermost_line_of_the_users(project):
    project.write("lib/net.py", "import torch\n\ndef fail():\n    torch.ones(2) @ torch.ones(3)\n")
    project.write("train.py", training_script(imports="from lib import net", step="net.fail()"))
    message = project.error("profile", "train.py")
    assert message.startswith("lib/net.py:4: The script crashed: RuntimeError: inconsistent")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("print('hello')", "it never imported torch"),
        ("import torch\ntorch.ones(3).sum()", "it never called optimizer.step()"),
        ("import sys\nsys.exit('give --data')", "exited with status 1: give --data"),
        ("import os\nos.kill(os.getpid(), 9)", "killed by SIGKILL"),
        ("import no_such_module", "No module named 'no_such_module'"),
        (training_script(steps=2), "ended after 2 training step(s)"),
    ],
    ids=["no torch", "no step", "exit", "killed", "import", "too short"],
)
def test_a_script_that_does_not_train(project, script, cause):
    project.write("train.py", script)
    # Without any step, `profile` takes the script as one whole run.
    message = project.error("optimize" if "never" in cause else "profile", "train.py")
    assert message.startswith("train.py:")
    assert cause in message


def test_a_script_that_never_gets_to_a_step(project):
    project.write("train.py", "import time\ntime.sleep(600)")
    assert "a first training step within 1 s" in project.error(
        "profile", "train.py", "--timeout", 1
    )


def test_a_failed_run_keeps_the_last_good_record(project):
    project.write("train.py", training_script())
    project.record("profile", "train.py", *FEW_STEPS)
    good = project.read("profine_output/profile/profile_record.json")
    project.write("train.py", "raise ValueError('[bold]\\x1b]0;title')")
    assert project.error("profile", "train.py").endswith("ValueError: [bold]\ufffd]0;title")
    assert project.read("profine_output/profile/profile_record.json") == good


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--hardware", "9x_abacus"], "Unknown hardware '9x_abacus'"),
        (["--steps", "0"], "steps: Input should be greater"),
        (["--steps", "10", "--warmup", "10"], "--steps includes the warm-up"),
        (["--timeout", "nan"], "timeout"),
        (["-o", "train.py"], "as the output folder"),
    ],
)
def test_bad_flags(project, flags, cause):
    project.write("train.py", training_script())
    assert cause in project.error("profile", "train.py", *flags)


@pytest.mark.parametrize(
    ("path", "contents", "cause"),
    [
        ("pyproject.toml", "[tool.profine]\nstpes = 3", "stpes: unknown key"),
        ("pyproject.toml", "[tool.profine]\nargs = '--fast'", "args: Input should be a valid list"),
        ("pyproject.toml", "[tool.profine", "pyproject.toml: Cannot read the settings"),
        ("pyproject.toml", "[tool.profine]\nignore = ['spda']", "Unknown rule 'spda'"),
        ("profine_config/catalog.yaml", "sdpa: {edit_class: safe}", "sdpa.edit_class"),
        ("profine_config/catalog.yaml", "a: [", "catalog.yaml:1: Invalid YAML"),
        ("train.py", b"\xff\xfe", "cannot decode"),
        ("train.py", b"x = 1\n" * 400_000, "larger than the 2 MB"),
        ("train.py", "x = " + "-" * 100_000 + "1", "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(project, path, contents, cause):
    project.write("train.py", training_script())
    project.write(path, contents)
    assert cause in project.error("edit", "train.py")


def test_a_stage_names_the_one_that_must_come_first(project):
    assert "Run `profine profile` first" in project.error("interpret")
    assert "Run `profine profile` first" in project.error("suggest")
    project.write("train.py", training_script())
    assert "Profile the script, change it" in project.error("benchmark", "train.py")


def test_damaged_and_future_records(project):
    path = "profine_output/profile/profile_record.json"
    project.write(path, "{")
    assert "damaged" in project.error("interpret")
    project.write(path, '{"schema_version": 99}')
    assert "newer Profine" in project.error("interpret")


def test_a_contributor_can_see_what_a_failed_run_did(project):
    project.write("pyproject.toml", "[tool.profine]\nenv.SPLIT = 'old'")
    project.write("train.py", "open('half.log', 'w').write('done')\nraise SystemExit('no data')\n")
    result = project.profine("profile", "train.py", "--debug", "--keep-run-folder", "--", "-x")
    assert re.search(r"`\S+ train.py -x` exited after [\d.]+ s", result.err)
    assert "with SPLIT from your settings. It wrote half.log" in result.err
    kept = Path(re.search(r"kept in\s+(\S+)\.", result.err)[1])
    written = kept / "1" / "0" / "fs" / project.root.relative_to("/") / "half.log"
    assert str(written.parent) in result.err
    assert written.read_text() == "done"
    assert "no data" in (kept / "1" / "0" / "output.log").read_text()
    shutil.rmtree(kept)
    assert not (project.root / "half.log").exists()
