"""What `profine watch` costs the training that it watches.

    python benchmarks/watch_cost.py [time] [memory]

time:    A plain and a watched training, with steps of about 20 ms, take turns on one core, and so
         meet the same machine. Profine's own process shares that core.
memory:  All the processes of a watched training, after ten thousand steps and after a million.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from commands import command_line

MAX_OVERHEAD, MAX_GROWTH = 0.01, 0.01
PAIRS, TURNS, TURN_STEPS, WARM_UP_TURNS = 4, 170, 5, 20

TAKES_TURNS = f"""\
import json, sys, time
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(
    *(part for _ in range(12) for part in (torch.nn.Linear(256, 256), torch.nn.GELU()))
)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
losses = []
for step in range({TURNS * TURN_STEPS}):
    if step % {TURN_STEPS} == 0:
        print(file=sys.stderr, flush=True)
        input()
    x = torch.randn(280, 256)
    loss = (model(x) - x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item().hex())
json.dump(losses, open(sys.argv[1], "w"))
print(file=sys.stderr, flush=True)
"""
MANY_STEPS = """\
import sys
import torch

weight = torch.ones(4, requires_grad=True)
for step in range(1_000_001):
    weight.sum().backward()
    if step in (10_000, 1_000_000):
        print("reached", file=sys.stderr, flush=True)
        input()
"""


def start(command: list[str], folder: Path) -> subprocess.Popen[str]:
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, text=True, bufsize=1, **streams)


def wait_for(process: subprocess.Popen[str], line: str) -> None:
    while (said := process.stderr.readline()) != f"{line}\n":
        if not said:
            raise SystemExit("The training ended early.")


def turn(process: subprocess.Popen[str]) -> float:
    began = time.perf_counter()
    process.stdin.write("\n")
    wait_for(process, "")
    return time.perf_counter() - began


def used_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def one_pair(folder: Path) -> tuple[float, float, float, bool]:
    """Return the step, the ratio of times, our process's part of a core, and if losses agree."""
    plain = start([sys.executable, "train.py", "plain.json"], folder)
    watched = start(command_line("watch", "train.py", "--", "watched.json"), folder)
    for process in (plain, watched):
        wait_for(process, "")
    ours, ratios, plain_s = psutil.Process(watched.pid), [], []
    for number in range(TURNS):
        if number == WARM_UP_TURNS:
            began, ours_before = time.perf_counter(), used_s(ours)
        if number == TURNS - 1:
            part = (used_s(ours) - ours_before) / (time.perf_counter() - began)
        order = (plain, watched) if number % 2 else (watched, plain)
        seconds = {process: turn(process) for process in order}
        ratios.append(seconds[watched] / seconds[plain])
        plain_s.append(seconds[plain])
    for process in (plain, watched):
        process.communicate()
    first, second = (json.loads((folder / f"{n}.json").read_text()) for n in ("plain", "watched"))
    step_ms = 1000 * statistics.median(plain_s) / TURN_STEPS
    return step_ms, statistics.median(ratios[WARM_UP_TURNS:-1]), part, first == second


def costs_little_time(folder: Path) -> bool:
    (folder / "train.py").write_text(TAKES_TURNS)
    steps_ms, ratios, parts, agree = zip(*(one_pair(folder) for _ in range(PAIRS)), strict=True)
    told = ", ".join(f"{ratio - 1:+.2%}" for ratio in ratios)
    print(f"time: steps of {statistics.fmean(steps_ms):.1f} ms take {told} in {PAIRS} pairs")
    print(f"time: Profine's own process uses {statistics.fmean(parts):.2%} of a core")
    print(f"time: the losses are {'bit-identical' if all(agree) else 'different'}")
    return statistics.fmean(ratios) - 1 < MAX_OVERHEAD and all(agree)


def takes_no_more_memory(folder: Path) -> bool:
    (folder / "train.py").write_text(MANY_STEPS)
    process, sizes = start(command_line("watch", "train.py"), folder), []
    for _ in range(2):
        wait_for(process, "reached")
        time.sleep(5)  # Profine reads the latest messages meanwhile.
        ours = psutil.Process(process.pid)
        sizes.append([each.memory_info().rss for each in (ours, *ours.children())])
        process.stdin.write("\n")
    process.communicate()
    for name, (early, late) in zip(
        ("Profine", "the training"), zip(*sizes, strict=True), strict=True
    ):
        print(f"memory: {name} holds {early / 1e6:.1f} MB, and then {late / 1e6:.1f} MB")
    return sum(sizes[1]) <= (1 + MAX_GROWTH) * sum(sizes[0])


def main() -> int:
    os.environ["OMP_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    parts = {"time": costs_little_time, "memory": takes_no_more_memory}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "pyproject.toml").touch()
        missed = [name for name in sys.argv[1:] or parts if not parts[name](Path(folder))]
    print(f"Missed: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
