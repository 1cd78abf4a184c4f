"""Which stored code an edit is compared with, after each history of runs."""

from types import SimpleNamespace

import pytest

from profine_ls.errors import ProfineError
from profine_ls.measure.baselines import judgement_files
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.results import Environment
from profine_ls.records.runs import RunRecord
from profine_ls.source.text import SourceFile
from profine_ls.stages.benchmark import sides_from_history

SCRIPT = "rate = 1\nload()\nzero_grad()\nforward()\nbackward()\nstep()\nlog()\nsave()\n"
WRONG = {
    "changed": ("rate = 1", "rate = 2"),
    "deleted": ("zero_grad()\n", ""),
    "repeated": ("step()\n", "step()\nstep()\n"),
    "moved": ("backward()\nstep()\n", "step()\nbackward()\n"),
}
FASTER, FASTER_STILL = ("save()", "save_quickly()"), ("log()", "log_rarely()")


class History:
    """Stores runs as the stages do, with the verdicts that a test gives."""

    def __init__(self, project):
        self.project, self.store = project, project.context.store
        project.write("train.py", SCRIPT)
        self.profile("first")

    @property
    def current(self):
        return current_version(self.project.context, "train.py")

    @property
    def sides(self):
        return sides_from_history(self.project.context, "train.py")

    @property
    def baseline(self):
        return self.sides.baseline_run_id

    def edit(self, old, new):
        self.project.write("train.py", self.project.read("train.py").replace(old, new))

    def profile(self, run_id):
        self._store(run_id, "profile", {})

    def benchmark(self, run_id, verdict, offer=None):
        """An offer is an edit that the user does not have yet."""
        current = self.current
        if offer:
            edited = SourceFile("train.py", current.files["train.py"].text.replace(*offer))
            versions = current, current.edited("offer", {"train.py": edited})
        else:
            versions = self.sides.baseline, current
        record = SimpleNamespace(script="train.py", verdict=verdict)
        self._store(run_id, "benchmark", judgement_files(self.store, record, *versions, current))

    def accept(self, run_id):
        self.store.accept(next(run for run in self.store.runs() if run.id == run_id))

    def _store(self, run_id, kind, files):
        where = {"arguments": [], "hardware": "local", "environment": Environment()}
        run = RunRecord(id=run_id, kind=kind, script="train.py", **where)
        self.store.add_run(run, self.current, files, self.project.context.settings.keep_runs)


@pytest.fixture
def history(project):
    return History(project)


def test_unchanged_code_has_nothing_to_be_compared_with(history):
    with pytest.raises(ProfineError, match="has not changed"):
        sides_from_history(history.project.context, "train.py")


@pytest.mark.parametrize("verdict", ["incorrect", "inconclusive", "slower", "no_change", "faster"])
def test_only_a_proven_gain_moves_the_baseline(history, verdict):
    history.edit(*FASTER)
    history.benchmark("edit", verdict)
    assert history.baseline == "first"
    history.edit(*FASTER_STILL)
    assert history.baseline == ("edit" if verdict == "faster" else "first")


@pytest.mark.parametrize("mistake", WRONG)
def test_no_profile_makes_a_baseline_of_a_rejected_edit(history, mistake):
    history.edit(*WRONG[mistake])
    history.profile("before")
    history.benchmark("wrong", "incorrect")
    history.edit(*FASTER)
    history.profile("after")
    history.edit(*FASTER_STILL)
    assert history.baseline == "first"
    assert "`profine accept after`" in history.sides.warnings[0]


def test_a_profile_counts_again_once_the_edit_is_undone(history):
    history.edit("rate = 1", "rate = 2")
    history.benchmark("wrong", "incorrect")
    history.edit("rate = 2", "rate = 3")
    history.profile("other")
    history.edit(*FASTER)
    assert history.baseline == "other"


def test_the_harmless_part_of_a_rejected_edit_can_still_be_proven(history):
    history.edit(*WRONG["changed"])
    history.edit(*FASTER)
    history.benchmark("wrong", "incorrect")
    history.edit("rate = 2", "rate = 1")
    history.benchmark("mended", "faster")
    history.edit(*FASTER_STILL)
    assert history.baseline == "mended"


def test_an_accepted_edit_stays_accepted(history):
    history.edit(*WRONG["changed"])
    history.benchmark("wrong", "incorrect")
    history.accept("wrong")
    history.benchmark("again", "incorrect")
    history.edit(*FASTER)
    assert history.baseline == "wrong"
    history.profile("later")
    history.edit(*FASTER_STILL)
    assert history.baseline == "later"


def test_a_proven_offer_is_the_baseline_once_it_is_applied(history):
    history.benchmark("offer", "faster", FASTER)
    history.edit(*WRONG["changed"])
    assert history.baseline == "first"
    history.edit(*FASTER)
    assert history.baseline == "offer"
    assert "save_quickly" in history.sides.baseline.files["train.py"].text


def test_a_proof_on_top_of_an_unchecked_edit_does_not_cover_it(history):
    history.edit(*WRONG["changed"])
    history.benchmark("offer", "faster", FASTER)
    history.edit(*FASTER)
    history.edit(*FASTER_STILL)
    assert history.baseline == "first"


def test_pruning_forgets_neither_the_rejection_nor_its_baseline(history):
    history.project.write("pyproject.toml", "[tool.profine]\nkeep_runs = 2")
    history.edit(*WRONG["changed"])
    history.benchmark("wrong", "incorrect")
    for run_id in "abc":
        history.profile(run_id)
    history.edit(*FASTER)
    assert history.baseline == "first"
