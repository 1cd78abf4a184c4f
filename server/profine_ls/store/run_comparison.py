"""Two stored runs side by side. They did not take turns, so this gives no verdict."""

from collections.abc import Iterator

from profine_ls.errors import ProfineError
from profine_ls.records.base import Location
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.run_comparison import ComparedLine, ComparedRun, RunComparison
from profine_ls.records.sweep import SweepRecord
from profine_ls.report.run_comparison import subject_of
from profine_ls.source.edits import rewritten_lines, unchanged_lines
from profine_ls.source.project import Files
from profine_ls.source.versions import CURRENT, Version
from profine_ls.store.folder import Store
from profine_ls.store.history import PastRun, past_run

_MIN_SHARE, _MAX_LINES = 0.01, 20


def compare_runs(store: Store, first: str, second: str) -> RunComparison:
    earlier, later = in_order(store, first, second)
    old, new = version_of(store, earlier), version_of(store, later)
    lines: list[ComparedLine] = []
    if isinstance(earlier.result, ProfileRecord) and isinstance(later.result, ProfileRecord):
        lines += _lines(earlier.result, later.result, old.files, new.files)
    lines.sort(key=lambda line: -abs((line.after_ms or 0) - (line.before_ms or 0)))
    return RunComparison(
        before=_compared(earlier),
        after=_compared(later),
        lines=lines[:_MAX_LINES],
        diff=new.diff_from(old) if subject_of(earlier.run) == subject_of(later.run) else None,
    )


def in_order(store: Store, first: str, second: str) -> list[PastRun]:
    return sorted((past_run(store, first), past_run(store, second)), key=lambda p: p.run.created)


def version_of(store: Store, past: PastRun) -> Version:
    return store.version(past.run, f"the code of run {past.run.id}")


def _compared(past: PastRun) -> ComparedRun:
    result = past.result
    if isinstance(result, SweepRecord):
        raise ProfineError("A sweep has no one step time, so it cannot be compared with a run.")
    if isinstance(result, BenchmarkRecord):
        # A benchmark stores the code that the user had, which is one of its sides.
        side = result.candidate if result.candidate.name == CURRENT else result.baseline
        return ComparedRun(run=past.run, step_ms=side.step_ms, peak_bytes=side.peak_memory_bytes)
    return ComparedRun(
        run=past.run,
        step_ms=result.step_ms,
        is_traced=result.step_timing == "traced",
        peak_bytes=result.memory.peak_bytes if result.memory else None,
    )


def _lines(
    before: ProfileRecord, after: ProfileRecord, old: Files, new: Files
) -> Iterator[ComparedLine]:
    if not (before.lines and after.lines and before.granularity == after.granularity):
        return
    moved = {}
    for path in old.keys() & new.keys():
        costly = [cost.line for cost in before.lines if cost.file == path]
        same = unchanged_lines(old[path], new[path])
        moved[path] = same | rewritten_lines(old[path], new[path], costly)
    now = {(cost.file, cost.line): cost for cost in after.lines}
    for cost in before.lines:
        line = moved.get(cost.file, {}).get(cost.line)
        successor = now.pop((cost.file, line), None) if line else None
        if max(cost.share, successor.share if successor else 0) < _MIN_SHARE:
            continue
        if line is None:
            yield _line(cost, old, cost.cost_ms, None)
        else:
            place = Location(file=cost.file, line=line)
            yield _line(place, new, cost.cost_ms, successor.cost_ms if successor else 0.0)
    kept = {(path, line) for path, lines in moved.items() for line in lines.values()}
    for key, cost in now.items():
        if cost.share >= _MIN_SHARE:
            yield _line(cost, new, 0.0 if key in kept else None, cost.cost_ms)


def _line(
    place: Location, files: Files, before_ms: float | None, after_ms: float | None
) -> ComparedLine:
    source = files[place.file].line(place.line).strip() if place.file in files else ""
    return ComparedLine(
        file=place.file, line=place.line, source=source, before_ms=before_ms, after_ms=after_ms
    )
