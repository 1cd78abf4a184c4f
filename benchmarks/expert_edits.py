"""What `optimize` gains on the workloads, against the edits in workloads/by_hand.toml."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from checkouts import load_table, replace_in
from commands import describe, profine

WORKLOADS = Path(__file__).with_name("workloads")
BY_HAND = load_table(WORKLOADS / "by_hand.toml")
MIN_PART = 0.9


def part_reached(name: str, budget: float) -> float:
    """The two edits are timed against each other, since a ratio of two speedups is far noisier."""
    with tempfile.TemporaryDirectory() as scratch:
        root, by_hand, rival = (Path(scratch, part) for part in ("project", "by_hand", "rival"))
        for copy in (root, by_hand, rival / "files"):
            shutil.copytree(WORKLOADS / name, copy)
        for path, replacements in BY_HAND[name].items():
            replace_in(by_hand / path, replacements)
        started = time.monotonic()
        found = profine(root, "optimize", "train.py", "--budget", budget)
        seconds = time.monotonic() - started
        print(f"{name}\n  optimize, {seconds:.0f} s: {describe(found['benchmark'])}")
        for tried in (*found["accepted"], *found["rejected"]):
            print(f"    {tried['rule']}: {tried.get('reason') or 'kept'}", flush=True)
        if found["accepted"]:
            shutil.copytree(root / "profine_output/edit/files", rival / "files", dirs_exist_ok=True)
        against = profine(by_hand, "benchmark", "train.py", "--edit-dir", rival, "--budget", 60)
    print(f"  against the edit by hand: {describe(against)}", flush=True)
    return float(against["speedup"]["estimate"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BY_HAND))
    parser.add_argument("--budget", type=float, default=600)
    options = parser.parse_args()
    parts = [part_reached(name, options.budget) for name in options.names]
    print("Parts of the by-hand speedup:", ", ".join(f"{part:.0%}" for part in parts))
    sys.exit(min(parts) < MIN_PART)
