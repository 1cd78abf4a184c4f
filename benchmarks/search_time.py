"""How long `optimize` takes on a CPU, beside another commit, and what it finds beside a busy core.

    python benchmarks/search_time.py [--beside CHECKOUT] [--makemore CHECKOUT --python PYTHON]

Without --beside, the other commit is the first release, against which the target was set.
Each search starts with an empty compile cache. makemore needs an interpreter with tensorboard.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from commands import REPOSITORY, busy_core, copy_example, describe, export, profine

EXAMPLES = ("starved_cnn.py", "char_lm")
MAX_PART_OF_THE_TIME, MAKEMORE_BUDGET_S = 0.25, 240
FIRST_RELEASE = "3e1af94"


@contextmanager
def empty_project() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        yield Path(root)


def search(label: str, root: Path, *arguments: object, checkout: Path) -> tuple[float, Any]:
    started = time.monotonic()
    found = profine(root, "optimize", *arguments, checkout=checkout)
    seconds, kept = time.monotonic() - started, [edit["rule"] for edit in found["accepted"]]
    first = f" (first gain at {s:.0f} s)" if (s := found.get("first_proven_s")) else ""
    print(f"{label}: {seconds:.0f} s{first}, {describe(found['benchmark'])}, {kept}", flush=True)
    return seconds, found["benchmark"] and found["benchmark"]["speedup"]


def is_quick(name: str, other: Path) -> bool:
    results = []
    for checkout in (REPOSITORY, other):
        with empty_project() as root:
            script = copy_example(name, root)
            results.append(search(f"{name}, {checkout}", root, script, checkout=checkout))
    (seconds, gain), (other_seconds, other_gain) = results
    gains_as_much = bool(gain) and (not other_gain or gain["high"] >= other_gain["estimate"])
    return gains_as_much and seconds <= MAX_PART_OF_THE_TIME * other_seconds


def keeps_its_gain(makemore: Path, python: str) -> bool:
    gains = []
    for is_busy in (False, True):
        with empty_project() as root, busy_core(is_busy):
            for name in ("makemore.py", "names.txt"):
                shutil.copy(makemore / name, root)
            options = "makemore.py", "--python", python, "--budget", MAKEMORE_BUDGET_S
            label = "makemore, beside a busy core" if is_busy else "makemore"
            gains.append(search(label, root, *options, checkout=REPOSITORY)[1])
    return all(gains)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--makemore", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--examples", nargs="*", default=EXAMPLES)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        other = given.beside or export(FIRST_RELEASE, scratch)
        results = [is_quick(name, other) for name in given.examples]
    if given.makemore:
        results.append(keeps_its_gain(given.makemore, given.python))
    sys.exit(not all(results))
