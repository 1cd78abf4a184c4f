"""Things that scripts commonly do, and that must work or be explained."""

import os
import shutil
import subprocess

import pytest

from support import FEW_STEPS, PROFINE, quick_script, top_line

TIMING = (*FEW_STEPS, "--detail", "timing")


def test_names_that_are_not_ascii_keep_their_operators_and_reports_hold_no_escapes(project):
    net = "import torch\nwide = torch.ones(500, 500)\ndef work():\n    wide @ wide  # \x1b[2J\n"
    project.write("模型/net.py", net)
    project.write("entraîne.py", quick_script(imports="from 模型 import net", step="net.work()"))
    record = project.record("profile", "entraîne.py", *FEW_STEPS)
    assert top_line(record) == ("模型/net.py", 4)
    assert record["lines"][0]["bounds_ms"]["compute"] > record["lines"][0]["cost_ms"] / 2
    project.record("report")
    project.record("report", "--view", "lines")
    for name in ("report.html", "report.md", "lines.txt"):
        text = project.read(f"profine_output/report/{name}")
        assert "2J" in text and "\x1b" not in text

    (trace,) = project.root.glob("profine_output/runs/*/ranks/0/trace.json.gz")
    for damaged in (trace.read_bytes()[:200], b"\x1f\x8b\x08" + bytes(40), b'{"traceEvents": 3}'):
        trace.write_bytes(damaged)
        assert "trace" in project.error("report", "--export", "memory")


def test_a_terminal_has_a_size_and_a_prepared_dataset_and_a_nan_are_mentioned(project):
    setup = """
        assert os.popen("stty size").read().split() == ["40", "120"]
        assert os.get_terminal_size().columns == 120 and not sys.stdin.isatty()
        assert subprocess.check_output("cat") == b""
        os.mkdir("data")
        pathlib.Path("data/set.bin").write_bytes(bytes(6_000_000))
        rate = float("nan")
    """
    imports = "import os, pathlib, subprocess, sys"
    project.write("train.py", quick_script(imports=imports, setup=setup))
    nan, prepared = project.record("profile", "train.py", *TIMING)["warnings"]
    assert "NaN" in nan
    assert 'shared_folders = ["data"]' in prepared

    project.write("train.py", "raise SystemExit('the edit ran')")
    assert "the edit ran" in project.error("benchmark", "train.py")


def test_a_question_is_blamed_on_its_line(project):
    project.write("train.py", "import os\ninput('Overwrite? ')")
    assert project.error("profile", "train.py").startswith("train.py:2: The script waits for an")


def test_a_torch_without_kineto_loses_only_the_trace(project):
    setup = "torch.autograd.kineto_available = lambda: False\ntorch.profiler.profile = None"
    project.write(
        "train.py", quick_script(imports="import time", setup=setup, step="time.sleep(0.01)")
    )
    record = project.record("profile", "train.py", *FEW_STEPS)
    assert top_line(record) == project.place_of("train.py", "sleep")
    assert "Kineto" in record["warnings"][0]


def test_a_file_name_that_is_not_utf_8_holds_up_no_other_file(project):
    name = os.fsdecode(b"caf\xe9.py")
    project.write(name, "import torch\n")
    project.write("good.py", quick_script(imports="import gc", step="gc.collect()"))
    assert "not UTF-8" in project.error("profile", name)
    result = project.profine("check")
    assert (result.code, "gc_in_step" in result.out, "not UTF-8" in result.err) == (2, True, True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_full_stdout_is_one_line(project, flags):
    project.write("train.py", quick_script())
    with open("/dev/full", "w") as full:
        command = [PROFINE, "read", "train.py", *flags]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "error: The system refused: No space left on device.\n",
    )


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs Linux")
def test_a_full_temporary_folder_is_one_line(project):
    project.write("train.py", quick_script())
    command = ["prlimit", "--fsize=2000", PROFINE, "profile", "train.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.endswith("Set TMPDIR to another.\n") and "Traceback" not in result.stderr
