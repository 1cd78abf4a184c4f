"""Several versions take turns in one job."""

import sys
import time

import pytest

from profine_ls.comparison.speed import timing
from profine_ls.errors import OutOfBudget
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.pairs import Comparison
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.jobs import TimingPlan
from profine_ls.settings.project import RunSettings
from support import Sandbox, quick_script

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="runs cannot be frozen there")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("turns").resolve())
    sandbox.write("train.py", quick_script())
    original = current_version(sandbox.context, "train.py")

    def version(step, setup=""):
        script = quick_script(imports="import sys, time", setup=setup, step=step)
        return original.edited(step, {"train.py": original.files["train.py"].with_text(script)})

    with open_launcher(sandbox.context, "train.py", RunSettings()) as launcher:
        yield launcher, Comparer(launcher), version


def test_each_baseline_gets_its_own_ratio_and_all_stop_at_the_same_step(shared):
    _, comparer, version = shared
    candidate = version("time.sleep(0.02)")
    comparisons = [Comparison(version(f"time.sleep({s})"), candidate) for s in (0.01, 0.08)]
    comparer.evidence_of(candidate)
    comparer.pairs(comparisons).add("Timing", seconds=0)
    faster, slower = (timing.ratio(comparison.pairs) for comparison in comparisons)
    assert faster < 1 < 2 < slower
    runs = [run for each in comparisons for run in (*each.baseline_runs, *each.candidate_runs)]
    assert len({len(run.step_ms) for run in runs}) == 1
    assert len(runs[0].step_ms) < 40


def test_a_job_ends_at_the_deadline(shared):
    launcher, _, version = shared
    plan = TimingPlan(100, [], settles=False, may_fork=True)
    with launcher.until(time.monotonic() + 1), pytest.raises(OutOfBudget):
        launcher.run("Timing", {"only": version("time.sleep(60)")}, plan)
