"""Profine's clean step time against the same script timing itself, with nothing attached.

The two begin their steps together, and take turns on one core, so that both meet the same load.
"""

import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
from cases import CASES

ROUNDS, STEPS, WARMUP = 5, 330, 30
TURN_S = 0.1
STOPS_ITSELF = "\nimport os, signal\nos.kill(os.getpid(), signal.SIGSTOP)"
MAX_DIFFERENCE = 0.02


def set_running(process: subprocess.Popen[bytes], running: bool) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        top = psutil.Process(process.pid)
        for member in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.resume() if running else member.suspend()


def await_first_step(process: subprocess.Popen[bytes]) -> None:
    top = psutil.Process(process.pid)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in (top, *top.children(recursive=True)):
                if member.status() == psutil.STATUS_STOPPED:
                    return member.cpu_affinity(top.cpu_affinity()[:1])
        time.sleep(TURN_S)
    return None


def one_round(root: Path) -> tuple[float, float]:
    """The median step alone, and as Profine reports it."""
    profine = [str(Path(sys.executable).with_name("profine")), "profile", "train.py", "--json"]
    commands = [
        [sys.executable, "train.py", str(STEPS)],
        [*profine, "--steps", str(STEPS), "--warmup", str(WARMUP)],
    ]
    outputs = [root / "alone.out", root / "profine.out"]
    processes = []
    for command, output in zip(commands, outputs, strict=True):
        with output.open("w") as file:
            processes.append(
                subprocess.Popen(command, cwd=root, stdout=file, stderr=subprocess.DEVNULL)
            )
    for process in processes:
        await_first_step(process)
    for current in itertools.cycle(processes):
        live = [process for process in processes if process.poll() is None]
        if not live:
            break
        if current in live:
            for process in sorted(live, key=lambda process: process is current):
                set_running(process, process is current)
            time.sleep(TURN_S)
    alone, record = (json.loads(output.read_text()) for output in outputs)
    return alone, record["step_ms"]["median"]


def main() -> int:
    print("| Script | Alone | Profine ÷ alone, in each round |\n| --- | --- | --- |")
    passed = True
    for case in (CASES[0], CASES[4]):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "train.py").write_text(
                replace(case, setup=case.setup + STOPS_ITSELF).script()
            )
            rounds = [one_round(Path(folder)) for _ in range(ROUNDS)]
        ratios = [measured / alone for alone, measured in rounds]
        listed = ", ".join(f"{ratio:.3f}" for ratio in ratios)
        print(f"| {case.name} | {rounds[0][0]:.1f} ms | {listed} |", flush=True)
        passed &= abs(statistics.median(ratios) - 1) <= MAX_DIFFERENCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
