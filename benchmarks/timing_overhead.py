"""Profine's clean step time against the same script timing itself, with nothing attached."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import CASES

from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.workflows.context import Context
from profine_ls.workflows.profile import profile
from profine_ls.workflows.store import Store

ROUNDS, STEPS, WARMUP = 9, 90, 30
MAX_DIFFERENCE = 0.02


def main() -> int:
    print("| Script | Alone | Profine | Ratio of the quietest runs | Median ratio |")
    print("| --- | --- | --- | --- | --- |")
    passed = True
    for case in (CASES[0], CASES[4]):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve()
            (root / "train.py").write_text(case.script())
            context = Context(Project(root), Store(root / "output"))
            settings = RunSettings(steps=STEPS, warmup=WARMUP)
            alone, measured = [], []
            for _ in range(ROUNDS):
                command = [sys.executable, "train.py", str(STEPS)]
                alone.append(float(subprocess.check_output(command, cwd=root)))
                measured.append(profile(context, "train.py", settings).step_ms.median)
        # Other load only ever adds time, so the quietest runs show a steady overhead best.
        best = min(measured) / min(alone)
        typical = statistics.median(b / a for a, b in zip(alone, measured, strict=True))
        times = f"{min(alone):.2f} ms | {min(measured):.2f} ms"
        print(f"| {case.name} | {times} | {best:.3f} | {typical:.3f} |", flush=True)
        passed &= abs(best - 1) <= MAX_DIFFERENCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
