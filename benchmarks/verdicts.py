"""How often a benchmark is wrong, and how often it decides.

    python benchmarks/verdicts.py [quiet] [busy] [gain]

quiet: a script against itself, 10 times.
busy: the same, each time beside another comparison on the other core.
gain: a planted 8% gain, 10 times. Its intervals should cover the gain as timed without Profine.
"""

import collections
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from commands import profine

ROUNDS, BUDGET_S = 10, 90
MAX_FALSE, MIN_NO_CHANGE, MIN_FOUND, MIN_COVERED = 0, 8, 9, 9
PARTS, FEWER_PARTS = 27, 25  # 27 / 25 is the gain
OWN_PROCESSES, OWN_TURNS = 6, 600

# Each part is the same work, and only the first reaches the update. One thread leaves a core free.
SCRIPT = """\
import torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(96, 96), torch.nn.GELU(), torch.nn.Linear(96, 96))
x = torch.randn(48, 96)
def step(parts):
    loss = 0
    for part in range(parts):
        loss = loss + (part == 0) * model(x).square().mean()
    model.zero_grad()
    loss.backward()
    for parameter in model.parameters():
        parameter.data -= 0.01 * parameter.grad
"""
TRAINING = "for _ in range(10**6):\n    step({parts})\n"
OWN_TIMING = f"""\
import time
totals = {{{PARTS}: 0.0, {FEWER_PARTS}: 0.0}}
for turn in range(-20, {OWN_TURNS}):
    for parts in totals:
        started = time.perf_counter()
        step(parts)
        totals[parts] += (turn >= 0) * (time.perf_counter() - started)
print(totals[{PARTS}] / totals[{FEWER_PARTS}])
"""


def compare(root: Path, other: str, beside: str, number: int) -> Any:
    started, options = time.monotonic(), ("--budget", BUDGET_S, "-o", f"{beside} {number}")
    record = profine(root, "benchmark", "train.py", "--optimized", other, *options)
    speedup = "{estimate:.3f} ({low:.3f}–{high:.3f})".format(**record["speedup"])
    effort = f"{record['pairs']} pairs, {time.monotonic() - started:.0f} s"
    print(f"{other}, beside {beside}: {record['verdict']}, {speedup}, {effort}", flush=True)
    return record


def against_itself(root: Path, at_once: int) -> collections.Counter[str]:
    beside = "another" if at_once > 1 else "nothing"
    with ThreadPoolExecutor(at_once) as threads:
        records = threads.map(partial(compare, root, "same.py", beside), range(ROUNDS))
        verdicts = collections.Counter(record["verdict"] for record in records)
    print(f"Against itself, beside {beside}: {dict(verdicts)}")
    return verdicts


def when_quiet(root: Path) -> bool:
    verdicts = against_itself(root, at_once=1)
    false = verdicts["faster"] + verdicts["slower"]
    return false <= MAX_FALSE and verdicts["no_change"] >= MIN_NO_CHANGE


def when_busy(root: Path) -> bool:
    verdicts = against_itself(root, at_once=2)
    return verdicts["faster"] + verdicts["slower"] <= MAX_FALSE


def with_a_gain(root: Path) -> bool:
    own = [sys.executable, "-c", SCRIPT + OWN_TIMING]
    truth = statistics.fmean(float(subprocess.check_output(own)) for _ in range(OWN_PROCESSES))
    records = [compare(root, "faster.py", "nothing", number) for number in range(ROUNDS)]
    found = sum(record["verdict"] == "faster" for record in records)
    covered = sum(each["speedup"]["low"] <= truth <= each["speedup"]["high"] for each in records)
    print(f"A gain of {truth:.3f}×: found {found} times and covered {covered}, of {ROUNDS}")
    return found >= MIN_FOUND and covered >= MIN_COVERED


def main() -> int:
    parts = {"gain": with_a_gain, "quiet": when_quiet, "busy": when_busy}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, count in (("train.py", PARTS), ("same.py", PARTS), ("faster.py", FEWER_PARTS)):
            (root / name).write_text(SCRIPT + TRAINING.format(parts=count))
        results = [parts[name](root) for name in sys.argv[1:] or parts]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
