"""Is a line's share what removing its cost saves? Profine and line_profiler, side by side."""

import runpy
import statistics
import sys
import tempfile
from pathlib import Path

from cases import CASES, Case
from line_profiler import LineProfiler

from profine_ls.context import Context
from profine_ls.measure.launcher import open_launcher
from profine_ls.measure.pairs import Comparison, Pairs
from profine_ls.measure.profiling import profile_version
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.jobs import TimingPlan
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile
from profine_ls.store.folder import Store

SCRIPT = "train.py"
MAX_ERROR, MIN_ATTRIBUTED = 0.10, 0.98
# A line's true share moves with the load on the machine, so every figure is taken several times.
ROUNDS = 3


def profine_figures(case: Case, root: Path) -> tuple[float, float, float]:
    """What removing the line saves, its share, and the attributed part of the step."""
    context = Context(Project(root), Store(root / "output"))
    original = current_version(context, SCRIPT)
    removed = original.edited("removed", {SCRIPT: SourceFile(SCRIPT, case.script(removed=True))})
    with open_launcher(context, SCRIPT, RunSettings()) as launcher:
        profiles = []
        plan = TimingPlan(steps=10, pause_after=[], settles=False)
        short_runs = launcher.run("Pilot", {"a": original, "b": removed}, plan)
        comparison = Comparison(original, removed)
        pairs = Pairs(launcher, [comparison], list(short_runs.values()), {})
        for _ in range(ROUNDS):
            profiles.append(profile_version(launcher, original)[0])
            pairs.add("Timing")
    shares = [c.share for profile in profiles for c in profile.lines if c.line == case.line_number]
    attributed = 1 - max(profile.unattributed_share for profile in profiles)
    return 1 - 1 / comparison.speedup.estimate, statistics.median(shares), attributed


def line_profiler_share(case: Case, root: Path) -> float:
    train = runpy.run_path(str(root / SCRIPT))["main"]
    train(40)
    profiler = LineProfiler(train)
    profiler.runcall(train, 40)
    rows = [row for rows in profiler.get_stats().timings.values() for row in rows]
    in_loop = [(line, time) for line, _, time in rows if line >= case.line_number - 2]
    own = sum(time for line, time in in_loop if line == case.line_number)
    return own / sum(time for _, time in in_loop)


def main() -> int:
    print("| Line | Removing it saves | Profine's error | line_profiler's error | Attributed |")
    print("| --- | --- | --- | --- | --- |")
    passed = True
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve()
            (root / SCRIPT).write_text(case.script())
            saved, share, attributed = profine_figures(case, root)
            theirs = statistics.median(line_profiler_share(case, root) for _ in range(ROUNDS))
        errors = " | ".join(f"{100 * (found - saved):+.1f}" for found in (share, theirs))
        print(f"| {case.name} | {saved:.0%} | {errors} | {attributed:.1%} |", flush=True)
        passed &= abs(share - saved) <= MAX_ERROR and attributed >= MIN_ATTRIBUTED
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
