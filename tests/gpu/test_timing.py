"""Steps are timed as they overlap in a plain run. They sleep, so load hardly counts."""

import statistics
import textwrap
from dataclasses import replace
from itertools import pairwise

import pytest

from profine_ls.comparison.equivalence import Claim
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.pairs import Comparison
from profine_ls.measure.room import runs_that_fit
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.jobs import SLOW_START_S, TimingPlan
from profine_ls.records.base import EditClass
from profine_ls.settings.project import RunSettings
from support import Starts, cuda_script

pytestmark = pytest.mark.gpu

CYCLES_A_MS = 2_000_000  # A real card's clock is within a tenth of this.


def busy(ms):
    return f"torch.cuda._sleep({ms * CYCLES_A_MS})"


def version_of(project, step, setup=""):
    project.write("train.py", cuda_script(imports="import time", setup=setup, step=step))
    return current_version(project.context, "train.py")


def timed_step_ms(project, version, **settings):
    with open_launcher(project.context, "train.py", RunSettings(**settings)) as launcher:
        comparison = Comparison(version, version)
        Comparer(launcher).pairs([comparison], effort=0.5).add("Timing")
    return statistics.fmean(comparison.pairs[0].baseline_ms)


@pytest.mark.parametrize(
    ("host_ms", "device_ms", "settings"),
    [(20, 30, {}), (30, 20, {"steps": 12, "warmup": 4}), (200, 300, {"steps": 4, "warmup": 1})],
)
def test_the_hosts_time_and_the_gpus_do_not_add_up(project, host_ms, device_ms, settings):
    version = version_of(project, f"time.sleep({host_ms / 1000}); {busy(device_ms)}")
    step_ms = timed_step_ms(project, version, **settings)
    assert step_ms == pytest.approx(max(host_ms, device_ms), rel=0.2)


def test_a_stall_that_a_long_queue_hides_costs_nothing(project):
    version = version_of(project, f"{busy(30)}; time.sleep(0.2 * (step % 12 == 11))")
    assert timed_step_ms(project, version, steps=38, warmup=2) == pytest.approx(30, rel=0.12)


def test_the_profile_and_the_benchmark_both_count_work_on_a_side_stream(project):
    step = f"with torch.cuda.stream(side): {busy(30)}"
    version = version_of(project, step, setup="side = torch.cuda.Stream()")
    profile = project.record("profile", "train.py", "--steps=12", "--warmup=4", "--detail=timing")
    assert profile["step_ms"]["mean"] == pytest.approx(30, rel=0.12)
    step_ms = timed_step_ms(project, version, steps=12, warmup=4)
    assert step_ms == pytest.approx(profile["step_ms"]["mean"], rel=0.1)


@pytest.mark.parametrize(
    "tuning", ["torch.backends.cudnn.benchmark = True", "torch.compile(lambda x: x)"]
)
def test_no_other_version_uses_the_gpu_while_one_tunes_its_kernels(project, tuning):
    first_step = """
        began = time.monotonic()
        time.sleep(1)
        print("first step", began, time.monotonic(), flush=True)
    """
    setup = f"{tuning}\n{textwrap.dedent(first_step)}"
    version = version_of(project, "", setup)
    plan = TimingPlan(3, [1], settles=False, may_fork=True)
    with open_launcher(project.context, "train.py", RunSettings()) as launcher:
        runs = launcher.run("Timing", {"one": version, "other": version}, plan).values()
    printed = (run.ended.output_tail.rpartition("first step")[2].split()[:2] for run in runs)
    spans = sorted([float(moment) for moment in span] for span in printed)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


def test_a_runs_own_need_is_kept_apart_from_what_others_leave_free(project):
    import torch

    version = version_of(project, "")
    taken = torch.empty(int(0.9 * torch.cuda.mem_get_info()[0]), dtype=torch.uint8, device="cuda")
    try:
        with open_launcher(project.context, "train.py", RunSettings()) as launcher:
            run = Comparer(launcher).evidence_of(version)
        assert run.result.memory_share < 0.05
        assert run.result.available_memory_bytes <= run.result.total_memory_bytes - len(taken)
        assert runs_that_fit([run], growth=10) < 8
    finally:
        del taken
        torch.cuda.empty_cache()


@pytest.mark.parametrize(
    ("share", "starts", "interleaving"), [(0.05, 2, "blocks"), (0.8, 3, "runs")]
)
def test_a_slow_starter_needs_few_starts_even_if_it_fills_the_card(
    project, monkeypatch, share, starts, interleaving
):
    monkeypatch.setenv("SIMULATED_GPU_MB", "2000")
    setup = f"""
        import os
        print("start", os.getpid(), flush=True)
        time.sleep({SLOW_START_S})
        size = int({share} * torch.cuda.get_device_properties(0).total_memory)
        data = torch.empty(size, dtype=torch.uint8, device="cuda")
    """
    sides = [version_of(project, busy(ms), setup) for ms in (100, 10)]
    context = replace(project.context, ui=Starts())
    with open_launcher(context, "train.py", RunSettings(steps=12, warmup=4)) as launcher:
        record = Comparer(launcher).compare(Comparison(*sides), Claim(EditClass.EXACT), deadline=0)
    assert (record.verdict, record.interleaving) == ("faster", interleaving)
    assert record.baseline.step_ms.median == pytest.approx(100, rel=0.2)
    assert record.memory_ratio == pytest.approx(1, rel=0.01)
    assert (len(context.ui.pids), context.ui.alive()) == (starts, [])
