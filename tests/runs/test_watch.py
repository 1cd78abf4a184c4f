"""`profine watch`, which runs the real training."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios

import psutil
import pytest

from profine_ls.store.watching import live_watch
from support import PROFINE, REPOSITORY, quick_script, wait_until

REAL = """
    import random, sys, time
    import torch

    def evaluate():
        model.eval()
        for _ in range(60):  # Each evaluation must span several samples.
            model(torch.randn(8, 4))
        model.train()

    class Slow(torch.nn.Linear):
        def forward(self, x):
            time.sleep(0.01)
            return super().forward(x)

    def main():
        for step in range(450):
            loss = model(torch.randn(8, 4) * random.random()).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            time.sleep(0.002 if step < 200 else 0.022)  # here
            if step % 50 == 49:
                evaluate()
        print(input(), loss.item().hex(), sys.argv[1:])

    torch.manual_seed(0), random.seed(0)
    model = Slow(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    main()
    torch.save(model.state_dict(), "model.pt")
    sys.exit(3)
"""


def test_the_training_is_the_real_one_and_is_stored_as_a_run(project):
    project.write("train.py", REAL)
    project.write("quick.py", REAL.replace("time.sleep", "float"))
    given = {"input": "typed", "text": True, "capture_output": True}
    plain = subprocess.run([sys.executable, "quick.py", "a b"], **given)
    (project.root / "model.pt").unlink()
    watched = subprocess.run([PROFINE, "watch", "train.py", "--", "a b"], **given)
    assert (watched.returncode, watched.stdout) == (3, plain.stdout)
    assert (project.root / "model.pt").exists()
    assert "It took 450 steps" in watched.stderr

    record = json.loads(project.read("profine_output/watch/watch_record.json"))
    assert (record["steps"], record["planned_steps"], record["exit_code"]) == (450, 450, 3)
    change = next(each for each in record["changes"] if each["place"])
    assert change["place"]["line"] == project.place_of("train.py", "# here")[1]
    assert 170 < change["step"] < 240
    parts = record["profile"]["training"]["parts_ms"]
    assert 0.85 * 9 * 600 < parts["evaluation"] < 2 * 9 * 600
    assert sum(parts.values()) / 1000 == pytest.approx(record["elapsed_s"], abs=3)
    assert "watch" in project.profine("runs").out.lower()
    assert project.profine("report").code == 0
    assert "from step" in project.read("profine_output/report/report.html")


WAITS = quick_script(
    imports="import os, signal, sys, time",
    setup="signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))",
    step="""
        time.sleep(0.005)
        if os.path.exists("enough"):
            open("saved", "w").close()
            break
    """,
    steps=100_000,
)


def start_watching(project, *options, **streams):
    project.write("train.py", WAITS)
    process = subprocess.Popen([PROFINE, "watch", "train.py", *options], **streams)
    store = project.context.store
    wait_until(lambda: (found := live_watch(store, "train.py")) and found.left_s)
    return process


def test_the_training_survives_our_death_and_can_be_sampled_from_outside(project):
    process = start_watching(project)
    (training,) = psutil.Process(process.pid).children()
    try:
        process.kill()
        process.wait()
        (sampled,) = project.record("watch", "--pid", training.pid, "--seconds", 1)["processes"]
        assert sampled["lines"][0]["source"] == "time.sleep(0.005)"
        assert sampled["stack"][0]["function"] == "<module>"
    finally:
        project.write("enough", "")
    wait_until((project.root / "saved").exists)


def test_a_terminal_gets_the_live_view_and_a_signal_reaches_the_script(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = start_watching(project, **streams, preexec_fn=lambda: os.login_tty(os.dup(0)))
    shown = b""
    while b" left" not in shown:
        shown += os.read(ours, 65536)
    process.send_signal(signal.SIGUSR1)
    while b"has the rest" not in shown:
        shown += os.read(ours, 65536)
    assert process.wait() == 7
    assert re.search(rb"Step [\d,]+ of 100,000, after [\d.]+ s; about [\d.]+ min left", shown)
    # The script scrolls above the view, and gets the whole screen back.
    assert shown.rindex(b"\x1b[r") > shown.rindex(b"\x1b[1;23r")
    assert live_watch(project.context.store, "train.py") is None


def test_a_fault_of_ours_does_not_reach_the_training(project):
    sabotage = "sys.modules['_profine_probe.watching.windows'].statistics = None"
    script = quick_script(imports="import sys, time", setup=sabotage, step="time.sleep(0.01)")
    project.write("train.py", script.replace("10000", "100") + "print('trained')")
    result = subprocess.run([PROFINE, "watch", "train.py"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "trained\n")
    assert "Profine stopped watching a process, which trains on (AttributeError" in result.stderr


FOLDS = """
    import gc, weakref
    import torch

    def fit():
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(50):
            gc.collect() if step == 8 else None
            assert step < 8 or batches[3]() is None
            x = torch.randn(8, 4)
            batches.append(weakref.ref(x))
            model(x).sum().backward()
            optimizer.step()
        return weakref.ref(model.weight), weakref.ref(optimizer)

    batches = []
    for fold in range(2):
        held = fit()
        gc.collect()
        print([each() for each in held])
"""


def test_watching_keeps_no_batch_and_no_model_alive(project):
    project.write("train.py", FOLDS)
    result = subprocess.run([PROFINE, "watch", "train.py"], capture_output=True, text=True)
    assert result.stdout == "[None, None]\n" * 2, result.stderr
    assert "It took 100 steps" in result.stderr


RANKS = """
    import time
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    for step in range(500):
        time.sleep(0.012 * dist.get_rank())  # here
        model(torch.randn(8, 4)).square().mean().backward()
    dist.destroy_process_group()
"""


def test_a_straggler_under_torchrun_is_named_with_its_line(project):
    project.write("train.py", RANKS)
    launcher = "torchrun --standalone --nproc-per-node 2"
    command = [PROFINE, "--json", "watch", "train.py", "--launcher", launcher]
    record = json.loads(subprocess.check_output(command))
    line = project.place_of("train.py", "# here")[1]
    assert record["stragglers"] == [{"rank": 1, "place": {"file": "train.py", "line": line}}]


@pytest.mark.slow
def test_denormals_are_named_when_they_slow_the_step(project):
    case = (REPOSITORY / "tests" / "data" / "hours" / "denormals.py").read_text()
    project.write("train.py", case.replace("20_000", "4000"))
    record = json.loads(subprocess.check_output([PROFINE, "--json", "watch", "train.py"]))
    if not record["changes"]:
        pytest.skip("this processor is as quick with denormals")
    first = record["changes"][0]
    assert (first["place"]["line"], first["has_denormals"]) == (15, True)


def test_bad_requests_get_a_clear_error(project):
    assert project.profine("watch").code == 2
    assert project.error("watch", "--pid", 2**22 + 1) == "There is no process 4194305."
    project.write("train.ipynb", "{}")
    assert "which a notebook is not" in project.error("watch", "train.ipynb")
