"""What one command measured, the next does not measure again, unless it no longer holds."""

from dataclasses import replace

import pytest

from profine_ls.comparison.equivalence import Claim
from profine_ls.context import UserInterface
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.reuse import KeptEvidence, recent_profile
from profine_ls.measure.versions import current_version
from profine_ls.records.base import EditClass
from profine_ls.settings.project import RunSettings
from support import quick_script


class Listener(UserInterface):
    def __init__(self):
        self.activities = set()

    def progress(self, message):
        self.activities.add(message.partition(": ")[2].partition(",")[0])


def test_a_profile_is_reused_only_for_the_same_code_and_settings(project):
    project.write("train.py", quick_script())
    run_id = project.record("profile", "train.py", "--steps", 6)["run_id"]

    def reused(**changes):
        settings = RunSettings(**{"steps": 6, "cwd": ".", **changes})
        with open_launcher(project.context, "train.py", settings) as launcher:
            found = recent_profile(launcher)
        return found and found[0].run_id

    assert reused() == run_id
    assert project.record("optimize", "train.py", "--steps", 6)["profile_run_id"] == run_id
    assert not reused(args=["--size", "2"])
    assert not reused(env={"OMP_NUM_THREADS": "7"})
    project.write("train.py", project.read("train.py") + "# changed\n")
    assert not reused()


def test_the_baselines_evidence_is_reused_until_its_data_changes(project):
    script = quick_script(setup="SCALE = float(open('scale.txt').read())")
    project.write("train.py", script.replace("randn(8, 4)", "randn(8, 4) * SCALE"))
    listener = Listener()
    context = replace(project.context, ui=listener)
    original = current_version(context, "train.py")
    with open_launcher(context, "train.py", RunSettings()) as launcher:

        def activities(scale):
            project.write("scale.txt", scale)
            listener.activities.clear()
            comparer = Comparer(launcher, KeptEvidence(launcher, original))
            claim = Claim(EditClass.EXACT)
            assert comparer.check_first_steps(original, original, claim).status == "same"
            return listener.activities - {"the original"}

        assert activities("1") == {"the original again"}
        assert activities("1") == set()
        assert activities("2") == {"the original again"}


@pytest.mark.slow
def test_an_undecided_stack_keeps_its_diff_and_is_measured_further(project, monkeypatch):
    project.write("pyproject.toml", "[tool.profine]\nselect = ['gc_in_step']")
    setup = "import gc"
    project.write("train.py", quick_script(setup=setup, step="gc.collect()"))
    # As on a machine so noisy that two pairs decide nothing.
    monkeypatch.setattr("profine_ls.comparison.speed.timing._UNSEEN_SPREAD", 10.0)
    monkeypatch.setattr("profine_ls.comparison.speed.timing.MAX_PAIRS", 2)
    first = project.record("optimize", "train.py", "--steps", 8)
    assert first["undecided"], first["rejected"]
    assert (first["accepted"], first["undecided"]["pairs"]) == ([], 2)
    assert first["undecided"]["undecided_reason"]
    assert [edit["undecided"] for edit in first["rejected"]] == [True]
    assert "-    gc.collect()" in project.read("profine_output/optimize/undecided.diff")
    monkeypatch.setattr("profine_ls.comparison.speed.timing._UNSEEN_SPREAD", 0.1)
    second = project.record("optimize", "train.py", "--steps", 8)
    assert [edit["rule"] for edit in second["accepted"]] == ["gc_in_step"]
    assert second["undecided"] is None and second["benchmark"]["pairs"] > 2
    assert not (project.root / "profine_output/optimize/unfinished_search.json").exists()
