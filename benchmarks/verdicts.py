"""How often a benchmark is wrong: a script against itself, and against a planted 15% gain.

    python benchmarks/verdicts.py [gain] [same]

Half of the comparisons have a busy core beside them: a spinning loop, or for the script against
itself, another comparison. Both parts take about 25 minutes.
"""

import collections
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from commands import profine

SAME_ROUNDS, GAIN_ROUNDS = 40, 10
BUDGETS_S = {"same.py": 25, "faster.py": 55}
MAX_FALSE, MIN_FOUND = 2, 9
PARTS, FEWER_PARTS = 23, 20  # 23 / 20 is the gain

# Each part is the same work, and only the first reaches the update. One thread leaves a core free.
SCRIPT = """\
import torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(192, 192), torch.nn.GELU(), torch.nn.Linear(192, 192))
x = torch.randn(48, 192)
for step in range(10**6):
    loss = 0
    for part in range({parts}):
        loss = loss + (part == 0) * model(x).square().mean()
    model.zero_grad()
    loss.backward()
    for parameter in model.parameters():
        parameter.data -= 0.01 * parameter.grad
"""


@contextlib.contextmanager
def busy_core(is_wanted: bool) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", f"while {is_wanted}: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def compare(root: Path, other: str, beside: str, number: int) -> str:
    started, options = time.monotonic(), ("--budget", BUDGETS_S[other], "-o", f"{beside} {number}")
    with busy_core(beside == "a busy core"):
        record = profine(root, "benchmark", "train.py", "--optimized", other, *options)
    speedup = "{estimate:.3f} ({low:.3f}–{high:.3f})".format(**record["speedup"])
    effort = f"{record['pairs']} pairs, {time.monotonic() - started:.0f} s"
    print(f"{other}, beside {beside}: {record['verdict']}, {speedup}, {effort}", flush=True)
    return record["verdict"]


def verdicts(root: Path, other: str, rounds: int) -> collections.Counter[str]:
    half = range(rounds // 2)
    counts = collections.Counter(compare(root, other, "nothing", number) for number in half)
    beside, lanes = ("another comparison", 2) if other == "same.py" else ("a busy core", 1)
    with ThreadPoolExecutor(lanes) as threads:
        counts.update(threads.map(partial(compare, root, other, beside), half))
    return counts


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, parts in (("train.py", PARTS), ("same.py", PARTS), ("faster.py", FEWER_PARTS)):
            (root / name).write_text(SCRIPT.format(parts=parts))
        parts, has_missed = sys.argv[1:] or ["gain", "same"], False
        if "gain" in parts:
            print("With a 15% gain:", dict(counts := verdicts(root, "faster.py", GAIN_ROUNDS)))
            has_missed |= counts["faster"] < MIN_FOUND
        if "same" in parts:
            print("Against itself:", dict(counts := verdicts(root, "same.py", SAME_ROUNDS)))
            has_missed |= counts["faster"] + counts["slower"] > MAX_FALSE
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
