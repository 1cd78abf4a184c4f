"""A script that is slow to start is timed in the process that gave its evidence."""

import socket
import sys
from dataclasses import replace

import psutil
import pytest

from profine_ls.comparison.equivalence import Claim
from profine_ls.errors import Cancelled
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.pairs import Comparison
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.jobs import SLOW_START_S, TimingPlan
from profine_ls.records.base import EditClass
from profine_ls.settings.project import RunSettings
from profine_ls.stages.benchmark import SideFailed, Sides, benchmark
from profine_ls.standby import Standby
from support import Starts, quick_script, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="runs cannot be frozen there")

SLOW_START = f"""
    import os, time
    print("start", os.getpid(), flush=True)
    time.sleep({SLOW_START_S})
"""
SHORT = RunSettings(steps=12, warmup=4)
EXACT = Claim(EditClass.EXACT)


def slow_script(step, setup=""):
    return quick_script(imports=SLOW_START, setup=setup, step=step)


def versions(project, *scripts):
    project.write("train.py", scripts[0])
    first = current_version(project.context, "train.py")
    file = first.files["train.py"]
    return first, *(first.edited("edited", {"train.py": file.with_text(s)}) for s in scripts[1:])


def compared(project, before, after, settings=SHORT):
    starts = Starts()
    with open_launcher(replace(project.context, ui=starts), "train.py", settings) as launcher:
        comparison = Comparison(*versions(project, before, after))
        record = Comparer(launcher).compare(comparison, EXACT, deadline=0)
    assert starts.alive() == []
    return record, starts, comparison


def test_a_large_gain_is_proven_with_one_start_of_each_side(project):
    project.write("train.py", "")
    record, starts, _ = compared(project, *(slow_script(f"time.sleep({s})") for s in (0.2, 0.02)))
    assert (record.verdict, record.pairs, len(starts.pids)) == ("faster", 1, 2)
    assert record.baseline.step_ms.median == pytest.approx(200, rel=0.2)
    assert (record.interleaving, record.timed_steps) == ("blocks", 8)
    assert (record.payoff.extra_startup_ms, record.baseline.peak_memory_bytes) == (None, None)


@pytest.mark.slow
def test_a_small_difference_pays_for_another_pair(project):
    project.write("train.py", "")
    record, starts, _ = compared(project, *(slow_script(f"time.sleep({s})") for s in (0.03, 0.029)))
    assert (record.pairs, len(starts.pids)) == (2, 4)
    assert record.payoff.extra_startup_ms is not None


WITH_A_LOADER = f"""{SLOW_START}
    import sys
    import torch
    torch.backends.cudnn.benchmark = True
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 400
        def __getitem__(self, index):
            time.sleep(PAUSE)
            is_plain = sys.gettrace() is None and not hasattr(torch.rand, "__wrapped__")
            return torch.ones(4), is_plain
    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
    loader = torch.utils.data.DataLoader(Rows(), 2, num_workers=1)
    step = 0
    for epoch in range(EPOCHS):
        for rows, is_plain in loader:
            model.zero_grad()
            model(rows).square().mean().backward()
            for p in model.parameters(): p.data -= 0.01 * p.grad
            if (step := step + 1) > 12:
                assert is_plain.all() and epoch == min(EPOCHS - 1, 2)
                assert model.training and torch.backends.cudnn.benchmark
                assert model[0](torch.ones(100)).min() == 0
"""


@pytest.mark.parametrize("epochs", [*(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2)), 10])
def test_a_resumed_run_and_its_workers_are_rid_of_the_checks_conditions(project, epochs):
    script = WITH_A_LOADER.replace("EPOCHS", str(epochs)).replace("\n    ", "\n")
    project.write("train.py", "")
    sides = (script.replace("PAUSE", pause) for pause in ("0.1", "0.01"))
    record, starts, _ = compared(project, *sides)
    assert (record.verdict, len(starts.pids)) == ("faster", 2)
    assert record.equivalence.coverage.epochs == min(epochs, 3)


def test_batches_that_were_listed_from_a_cut_epoch_are_not_timed(project):
    setup = "batches = itertools.cycle(torch.utils.data.DataLoader(torch.ones(400, 4), 8))"
    script = slow_script("", f"import itertools\n{setup}")
    project.write("train.py", script.replace("torch.randn(8, 4)", "next(batches)"))
    with open_launcher(project.context, "train.py", SHORT) as launcher:
        run = Comparer(launcher).evidence_of(current_version(project.context, "train.py"))
        assert any(epoch.was_cut for epoch in run.result.evidence.epochs)
        assert launcher.kept.runs == {}


@pytest.mark.slow
def test_a_script_that_ends_soon_after_the_check_is_timed_afresh(project):
    project.write("train.py", "")
    sides = (slow_script(f"time.sleep({s})").replace("10000", "14") for s in (0.2, 0.02))
    record, _, comparison = compared(project, *sides)
    assert record.verdict == "faster"
    assert not comparison.baseline_runs[0].was_resumed


@pytest.mark.slow
def test_a_mistake_after_the_checks_steps_is_confirmed_by_fresh_runs(project):
    project.write("train.py", "")
    wrong = slow_script("rate = -0.2 if step > 8 else rate")
    record, *_ = compared(project, slow_script("time.sleep(0.05)"), wrong, RunSettings(steps=20))
    assert (record.verdict, record.pairs) == ("incorrect", 2)


def test_cancelling_while_runs_are_resumed_leaves_no_process(project):
    class Canceller(Starts):
        def progress(self, message):
            if message.startswith("Timing") and "step" in message:
                context.cancel.set()

    sides = versions(project, slow_script("time.sleep(0.3)"), slow_script("time.sleep(0.2)"))
    context = replace(project.context, ui=Canceller())
    with pytest.raises(Cancelled), open_launcher(context, "train.py", SHORT) as launcher:
        Comparer(launcher).compare(Comparison(*sides), EXACT, deadline=0)
    assert (len(context.ui.pids), context.ui.alive()) == (2, [])


def test_a_kept_run_ends_when_its_supervisor_is_killed(project):
    (version,) = versions(project, slow_script(""))
    starts = Starts()
    with open_launcher(replace(project.context, ui=starts), "train.py", SHORT) as launcher:
        Comparer(launcher).evidence_of(version)
        assert psutil.Process(starts.pids[0]).status() == psutil.STATUS_STOPPED
        for child in psutil.Process().children():
            if "host.supervisor" in " ".join(child.cmdline()):
                child.kill()
        wait_until(lambda: not starts.alive(), 20)
        plan = TimingPlan(20, [], settles=False)
        assert launcher.resume("Timing", {"only": version}, plan, keeps=True) is None


@pytest.mark.slow
def test_a_port_that_a_kept_run_holds_is_freed_for_the_next(project):
    setup = "import socket\nserver = socket.create_server(('127.0.0.1', PORT))"
    with socket.create_server(("127.0.0.1", 0)) as free:
        setup = setup.replace("PORT", str(free.getsockname()[1]))
    sides = versions(project, slow_script("", setup), slow_script("pass", setup))
    with open_launcher(project.context, "train.py", SHORT) as launcher:
        assert Comparer(launcher).check_first_steps(*sides, EXACT).status == "same"


def test_the_next_benchmark_starts_only_the_candidate_unless_the_data_has_changed(project):
    setup = "SCALE = float(open('scale.txt').read())"
    steps = ("time.sleep(0.2)", "time.sleep(0.01)", "1 / 0", "time.sleep(0.02)", "time.sleep(0)")
    scripts = (slow_script(step, setup).replace("(8, 4)", "(8, 4) * SCALE") for step in steps)
    baseline, *candidates = versions(project, *scripts)
    standby = Standby()

    def starts_for(candidate):
        context = replace(project.context, ui=Starts(), standby=standby)
        sides = Sides(baseline, candidate, baseline, EditClass.EXACT, edits=[])
        assert benchmark(context, "train.py", sides, SHORT).verdict == "faster"
        return context.ui

    project.write("scale.txt", "1")
    try:
        first = starts_for(candidates[0])
        assert len(first.alive()) == 2
        with pytest.raises(SideFailed):
            starts_for(candidates[1])
        second = starts_for(candidates[2])
        assert (len(second.pids), first.alive()) == (1, first.pids[:1])
        project.write("scale.txt", "2")
        third = starts_for(candidates[3])
        assert first.alive() == []
    finally:
        standby.stop()
    assert third.alive() == []


RANKS = """
    import os, time, torch
    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    if rank == 0:
        print("start", os.getpid(), flush=True)
    model = torch.nn.Linear(4, 1)
    for step in range(10_000):
        model.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        for p in model.parameters(): p.data -= RATE * p.grad
        torch.distributed.barrier()
        time.sleep(PAUSE)
""".replace("\n    ", "\n")
TWO_RANKS = SHORT.overridden_by(
    RunSettings(
        launcher=f"{sys.executable} -m torch.distributed.run --standalone --nproc-per-node 2"
    )
)


def ranks_script(pause, rate="0.01"):
    return RANKS.replace("PAUSE", str(pause)).replace("RATE", rate)


@pytest.mark.slow
def test_ranks_are_timed_in_turn_with_three_starts(project):
    project.write("train.py", "")
    record, starts, _ = compared(project, ranks_script(0.3), ranks_script(0.02), TWO_RANKS)
    assert (record.verdict, record.interleaving, len(starts.pids)) == ("faster", "runs", 3)


def test_a_difference_on_the_second_rank_alone_is_found(project):
    project.write("train.py", "")
    wrong = ranks_script(0, rate="(0.01 + 0.01 * rank)")
    record, *_ = compared(project, ranks_script(0), wrong, TWO_RANKS)
    assert record.verdict == "incorrect"
    assert record.equivalence.reasons[0].startswith("on rank 1, ")
