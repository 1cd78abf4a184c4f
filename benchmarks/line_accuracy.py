"""Is a line's share what removing its cost saves? Profine and line_profiler, side by side.

Arguments choose the cases whose names contain them.
"""

import runpy
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cases import CASES, Case
from line_profiler import LineProfiler

from profine_ls.context import Context
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.profiles.profiling import chosen_plan, measure_with
from profine_ls.measure.versions import current_version
from profine_ls.records.profile import ProfileRecord
from profine_ls.settings.project import RunSettings
from profine_ls.source.project import Project
from profine_ls.store.folder import Store

Train = Callable[[int], list[float]]  # gives the moments at which its steps ended

SCRIPT = "train.py"
MAX_ERROR, MIN_ATTRIBUTED = 0.07, 0.98
# A line's true share moves with the load on the machine, so every figure is taken several times.
ROUNDS = 3
TURNS, TURN_STEPS, SETTLING_STEPS = 4, 60, 5


def load(root: Path, name: str, script: str) -> Train:
    (root / name).write_text(script)
    train: Train = runpy.run_path(str(root / name))["main"]
    return train


def saved_share(case: Case, original: Train, removed: Train) -> float:
    """From total times, so that rare long steps count. The two take turns."""
    seconds = {original: 0.0, removed: 0.0}
    turns, steps = (TURNS, TURN_STEPS) if case.period == 1 else (1, case.period)
    for _ in range(turns):
        for train in seconds:
            ends = train(steps)
            seconds[train] += ends[-1] - ends[SETTLING_STEPS]
    return 1 - seconds[removed] / seconds[original]


def share_in(profile: ProfileRecord, case: Case) -> float:
    costs = profile.lines if case.period == 1 else profile.periodic
    return sum(cost.share or 0.0 for cost in costs if cost.line == case.line_number)


def profine_figures(case: Case, root: Path, original: Train) -> tuple[float, float, float]:
    """What removing the line saves, its share, and the attributed part of the step."""
    removed = load(root, "removed.py", case.script(removed=True))
    context = Context(Project(root), Store(root / "output"))
    version, profiles, savings = current_version(context, SCRIPT), [], []
    with open_launcher(context, SCRIPT, RunSettings()) as launcher:
        plan = replace(chosen_plan(launcher), viewed=0, observed=0, may_fork=True)
        for _ in range(ROUNDS):
            profiles.append(measure_with(launcher, version, plan).record)
            savings.append(saved_share(case, original, removed))
    share = statistics.median(share_in(profile, case) for profile in profiles)
    attributed = 1 - max(profile.unattributed_share for profile in profiles)
    return statistics.median(savings), share, attributed


def line_profiler_share(case: Case, train: Train) -> float:
    profiler = LineProfiler(train)
    profiler.runcall(train, 40)
    rows = [row for rows in profiler.get_stats().timings.values() for row in rows]
    in_loop = [(line, time) for line, _, time in rows if line >= case.line_number - 2]
    own = sum(time for line, time in in_loop if line == case.line_number)
    return own / sum(time for _, time in in_loop)


def main(words: list[str]) -> int:
    print("| Line | Removing it saves | Profine's error | line_profiler's error | Attributed |")
    print("| --- | --- | --- | --- | --- |")
    passed = True
    for case in (c for c in CASES if not words or any(word in c.name for word in words)):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve()
            original = load(root, SCRIPT, case.script())
            saved, share, attributed = profine_figures(case, root, original)
            theirs = ""  # it does not follow threads or compiled code
            if case.step == "{line}":
                found = statistics.median(
                    line_profiler_share(case, original) for _ in range(ROUNDS)
                )
                theirs = f"{100 * (found - saved):+.1f}"
        errors = f"{100 * (share - saved):+.1f} | {theirs}"
        print(f"| {case.name} | {saved:.0%} | {errors} | {attributed:.1%} |", flush=True)
        passed &= abs(share - saved) <= MAX_ERROR and attributed >= MIN_ATTRIBUTED
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
