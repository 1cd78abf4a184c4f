"""What `optimize` finds on a CPU, against the edit that a person would make by hand."""

import sys
import tempfile
import time
from pathlib import Path

from commands import copy_example, describe, profine

MIN_PART = 0.9
# The example, its arguments, and the rule that writes the by-hand edit.
CASES = [
    ("starved_cnn.py", [], "tensor_from_arrays"),
    ("char_lm", [], "sdpa"),
    ("char_lm", ["--dropout", "0"], "sdpa"),  # a CPU fuses attention only without dropout
]


def part_reached(name: str, arguments: list[str], rule: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        script = copy_example(name, root)
        profine(root, "edit", script, "--optimization", rule)
        by_hand = profine(root, "benchmark", script, "--budget", 60, "--", *arguments)
        started = time.monotonic()
        found = profine(root, "optimize", script, "--", *arguments)
    print(name, *arguments)
    print(f"  by hand: {describe(by_hand)}")
    print(f"  optimize, {time.monotonic() - started:.0f} s: {describe(found['benchmark'])}")
    for edit in (*found["accepted"], *found["rejected"]):
        print(f"    {edit['rule']}: {edit.get('reason') or 'kept'}", flush=True)
    reached = found["benchmark"]["speedup"]["estimate"] if found["benchmark"] else 1.0
    return reached / by_hand["speedup"]["estimate"]


if __name__ == "__main__":
    parts = [part_reached(*case) for case in CASES]
    print("Parts of the by-hand speedup:", ", ".join(f"{part:.0%}" for part in parts))
    sys.exit(min(parts) < MIN_PART)
