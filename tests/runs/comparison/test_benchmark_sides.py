"""What else a user can compare: configuration files, arguments, folders, and long runs."""

import re

import pytest

from profine_ls.stages.benchmark import sides_from_history
from support import FEW_STEPS, quick_script

BRIEF = (*FEW_STEPS, "--budget", 0)
READERS = {
    "config.yaml": ("yaml.safe_load", "rate: {}\n"),
    "config.json": ("json.load", '{{"rate": {}}}'),
    "config.toml": ("tomllib.load", "rate = {}\n"),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * ("yaml" not in name)) for name in READERS],
)
def test_a_changed_configuration_file_is_benchmarked(project, name):
    reader, form = READERS[name]
    setup = f"rate = {reader}(open({name!r}, 'rb'))['rate']"
    project.write("train.py", quick_script(imports="import json, tomllib, yaml", setup=setup))
    project.write(name, form.format(0.01))
    project.record("profile", "train.py", *FEW_STEPS)
    project.write(name, form.format(0.02))
    record = project.record("benchmark", "train.py", *BRIEF)
    assert record["verdict"] == "incorrect"
    assert record["equivalence"]["location"] == {"file": name, "line": 1}
    assert f"+{form.format(0.02).strip()}" in record["diff"]
    assert project.read(name) == form.format(0.02)


@pytest.mark.slow
def test_two_sets_of_arguments_are_compared(project):
    script = quick_script(imports="import sys", setup="rate = float(sys.argv[1])")
    project.write("train.py", script)
    compare = ("benchmark", "train.py", *BRIEF, "--candidate-args")
    assert project.record(*compare, "1e-2", "--", "0.01")["equivalence"]["status"] == "same"
    record = project.record(*compare, "0.02", "--", "0.01")
    assert record["verdict"] == "incorrect"
    assert "0.02" in record["candidate"]["name"]
    assert "--candidate-args cannot be read" in project.error(*compare, "'0.02")


def test_a_folder_without_a_manifest_is_laid_over_the_project(project):
    project.write("train.py", quick_script(imports="import rates", setup="rate = rates.RATE"))
    project.write("rates.py", "RATE = 0.01\n")
    project.write("mine/files/rates.py", "RATE = 0.02\n")
    result = project.profine("benchmark", "train.py", "--edit-dir", "mine", *BRIEF)
    assert "Incorrect" in result.out
    assert "rates.py:1" in result.out


@pytest.mark.slow
def test_a_long_run_finds_what_the_check_cannot_reach(project):
    late = "if step == 1200:\n    rate = 0.01"
    script = quick_script(step=late).replace("randn(8, 4))", "randn(8, 4)).sub(torch.randn(8, 1))")
    project.write("train.py", script)
    project.write("right.py", script.replace(".square()", ".pow(2)"))
    project.write("wrong.py", script.replace("    rate = 0.01", "    rate = 0.6"))
    validate = ("benchmark", "train.py", *BRIEF, "--validate-steps", 2000, "--optimized")

    record = project.record(*validate, "right.py")
    assert record["equivalence"]["status"] == "same"
    assert "2,000 steps" in record["equivalence"]["reasons"][-1]
    assert len(set(record["validation"]["baseline_losses"])) == 3
    assert "<svg" in project.read("profine_output/benchmark/validation.html")
    assert project.record(*validate, "wrong.py")["verdict"] == "incorrect"


def test_a_rejected_edit_is_the_baseline_only_once_it_is_accepted(project):
    script = quick_script(imports="import time", step="time.sleep(0.01)")
    project.write("train.py", script)
    profile = project.record("profile", "train.py", *FEW_STEPS, "--detail", "timing")
    project.write("train.py", wrong := script.replace("rate = 0.01", "rate = 0.02"))
    said = project.profine("benchmark", "train.py", *BRIEF).out
    rejected = re.search(r"Incorrect.*`profine accept (\S+)`", said, re.DOTALL)[1]

    project.write("train.py", wrong.replace("time.sleep(0.01)", "pass"))
    record = project.record("benchmark", "train.py", *BRIEF)
    assert record["verdict"] == "incorrect" and profile["run_id"] == record["baseline_run_id"]
    assert project.profine("accept", rejected).code == 0
    assert sides_from_history(project.context, "train.py").baseline_run_id.endswith(rejected)


@pytest.mark.slow
def test_a_benchmark_can_do_one_half_alone(project):
    project.write("train.py", quick_script(imports="import time", step="time.sleep(0.05)"))
    project.write("fast.py", quick_script())
    project.write("wrong.py", quick_script().replace("0.01", "0.02"))

    def half(name, *options):
        return project.record("benchmark", "train.py", "--optimized", name, *BRIEF, *options)

    checked = half("fast.py", "--only", "check", "--fail-on", "incorrect")
    assert (checked["verdict"], checked["equivalence"]["status"]) == ("inconclusive", "same")
    assert (checked["speedup"], checked["gate"]["passed"]) == (None, True)
    report = project.record("report")
    assert report["verdict"].startswith("Check only: in its first steps, it trains the same.")
    assert project.profine("runs").code == 0
    timed = half("wrong.py", "--only", "timing", "--fail-on", "incorrect")
    assert (timed["verdict"], timed["equivalence"]["status"]) == ("inconclusive", "unknown")
    assert (timed["speedup"]["low"] > 1, timed["gate"]["passed"]) == (True, False)
    refusal = ("--optimized", "fast.py", "--only", "check", "--fail-on", "slower")
    assert "times nothing" in project.error("benchmark", "train.py", *refusal)
