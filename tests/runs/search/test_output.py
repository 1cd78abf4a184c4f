"""Each command's output fits a screen, begins with the answer, and ends with the next action."""

import re
import shlex
import subprocess

from profine_ls.records.changes import OptimizeRecord
from profine_ls.report.contents import Report

MOST_LINES = 25


def shown(project, *arguments):
    result = project.profine(*arguments)
    assert result.code == 0, result.err
    text = re.sub(r"(?ms)^--- a/.*?^$", "", result.out)
    assert len((result.err + text).splitlines()) <= MOST_LINES, result.err + text
    assert not re.search(r"\d{8}-\d{6}", result.err + text)  # This is a run's id.
    return result.out.splitlines()


def test_a_new_user_follows_the_next_actions(project):
    project.copy_example("starved_cnn.py")
    project.write("pyproject.toml", "[tool.profine]\nsteps = 24\nselect = ['tensor_from_arrays']")
    first, *_, last = shown(project, "profile", "starved_cnn.py", "--", "--size", "tiny")
    assert re.match(r"starved_cnn.py:22 takes \d+% of the run\. ", first)
    _, *optimize = shlex.split(re.match(r"Next: `(.*?)`", last)[1])
    assert optimize == ["optimize", "starved_cnn.py", "--", "--size", "tiny"]

    first, *middle, last = shown(project, *optimize)
    assert first.startswith("Faster: ")
    assert {"Slowest", "Kept", "Proven", "Not proven"} <= {row[:10].strip() for row in middle}
    subprocess.run(shlex.split(re.search(r"Next: `(.*?)`", last)[1]), check=True)
    assert "torch.tensor(np.array(planes))" in project.read("starved_cnn.py")

    runs = [listed["run"]["id"] for listed in project.record("runs")["runs"]]
    compared = project.record("compare", *runs)
    proof = project.context.store.load(OptimizeRecord).benchmark
    assert compared["after"]["step_ms"]["mean"] == proof.candidate.step_ms.mean
    assert "+        image = torch.tensor(np.array(planes))" in compared["diff"]


def test_a_cancelled_search_is_not_said_to_have_found_nothing():
    facts = {"script": "a.py", "project_root": "..", "accepted": [], "rejected": [], "diff": ""}
    report = Report(None, {}, None, OptimizeRecord(**facts, benchmark=None, ending="cancelled"))
    assert report.headline == "The search was cancelled before an edit was proven"
    assert report.verdict == f"{report.headline}. Run it again to go on."


def test_a_missing_file_is_told_with_the_folder_that_the_script_starts_in(project):
    project.write("train.py", "open('rows.txt')")
    assert "It started in project/, which `cwd` in" in project.error("profile", "train.py")
