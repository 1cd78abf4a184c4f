"""Stored runs in a few words, and two of them as a page."""

import shlex
from collections.abc import Callable

from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.run_comparison import ComparedRun, RunComparison
from profine_ls.records.runs import RunRecord
from profine_ls.records.sweep import SweepRecord
from profine_ls.report import sweeps
from profine_ls.report.sentences import milliseconds, size, unit

_CONDITIONS: dict[str, Callable[[ComparedRun], object]] = {
    "Script": lambda side: subject_of(side.run),
    "Arguments": lambda side: shlex.join(side.run.arguments) or "none",
    "Hardware": lambda side: side.run.hardware,
    "Device": lambda side: side.run.environment.device_name or side.run.environment.device,
    "Threads": lambda side: side.run.environment.threads,
    "torch": lambda side: side.run.environment.torch,
    "Timing": lambda side: "under the profiler" if side.is_traced else "clean",
}


def subject_of(run: RunRecord) -> str:
    return run.target or run.script or "an imported trace"


def result_in_brief(result: ProfileRecord | BenchmarkRecord | SweepRecord) -> str:
    if isinstance(result, SweepRecord):
        return f"best: {sweeps.label(result, result.best)}" if result.best else "no best"
    if isinstance(result, ProfileRecord):
        traced = "traced " if result.step_timing == "traced" else ""
        return f"{milliseconds(result.step_ms.median)} a {traced}{unit(result)}"
    verdict = result.verdict.replace("_", " ")
    proven = result.judged_speedup if result.verdict in ("faster", "slower") else None
    return f"{verdict}, {proven.estimate:.2f}×" if proven else verdict


def run_name(run: RunRecord, is_search: bool = False) -> str:
    kind = "Optimize" if is_search else run.kind.capitalize()
    return f"{kind}, {run.created.astimezone():%b %d %H:%M:%S}"


def code_of(run: RunRecord) -> str:
    return f"the code at the {run.kind} of {run.created.astimezone():%Y-%m-%d %H:%M:%S}"


def accept_command(run_id: str) -> str:
    return f"`profine accept {run_id.rpartition('-')[2]}`"  # The end of an id names its run.


def headline(comparison: RunComparison) -> str:
    before, after = comparison.before.step_ms.mean, comparison.after.step_ms.mean
    return f"The mean step took {milliseconds(before)}, and then {milliseconds(after)}."


def facts(comparison: RunComparison) -> list[tuple[str, str, str]]:
    """Return rows for the measurements, and then for the conditions that differ."""
    measures: dict[str, Callable[[ComparedRun], object]] = {
        "Mean step": lambda side: milliseconds(side.step_ms.mean),
        "Median step": lambda side: milliseconds(side.step_ms.median),
        "Peak memory": lambda side: side.peak_bytes and size(side.peak_bytes),
    }
    sides = (comparison.before, comparison.after)
    differing = {name: f for name, f in _CONDITIONS.items() if f(sides[0]) != f(sides[1])}
    return [
        (name, str(value(sides[0]) or "unknown"), str(value(sides[1]) or "unknown"))
        for name, value in (measures | differing).items()
    ]


def render(comparison: RunComparison, benchmark_link: str | None) -> str:
    from profine_ls.report.pages import render_page  # Lenses use this file without Jinja.

    return render_page(
        "run_comparison.html",
        comparison=comparison,
        headline=headline(comparison),
        rows=facts(comparison),
        run_name=run_name,
        subject=subject_of(comparison.after.run),
        benchmark_link=benchmark_link,
    )
