"""Lists stored runs and compares two. They were not timed in turns, so there is no verdict."""

import contextlib

from profine_ls.comparison.lines import compared_lines
from profine_ls.errors import ProfineError
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.run_comparison import (
    ComparedLine,
    ComparedRun,
    ListedRun,
    RunComparison,
    RunList,
)
from profine_ls.records.runs import RunRecord
from profine_ls.records.sweep import SweepRecord
from profine_ls.report.run_comparison import code_of, result_in_brief, subject_of
from profine_ls.source.versions import CURRENT, Version
from profine_ls.store.folder import Store
from profine_ls.store.history import PastRun, past_run, stored_runs

_MAX_LINES = 20


def list_runs(store: Store, script: str | None = None) -> RunList:
    """List the stored runs, or only those of a script and of the modules in its file."""
    runs = stored_runs(store)
    if script is not None:
        runs = [r for r in runs if script in (r.script, (r.target or "").rpartition(":")[0])]
    return RunList(runs=[_listed(store, run) for run in runs])


def run_named(store: Store, name: str) -> str:
    """Return the one run id that begins or ends with `name`."""
    ids = [run.id for run in stored_runs(store)]
    found = [run_id for run_id in ids if run_id.startswith(name) or run_id.endswith(name)]
    if not found:
        raise ProfineError(
            f"There is no run {name!r} in {store.folder}. `profine runs` lists them."
        )
    if len(found) > 1:
        raise ProfineError(f"{name!r} fits several runs, such as {found[0]} and {found[1]}.")
    return found[0]


def compare_runs(store: Store, first: str, second: str) -> RunComparison:
    earlier, later = in_order(store, first, second)
    old, new = version_of(store, earlier), version_of(store, later)
    lines: list[ComparedLine] = []
    match earlier.result, later.result:
        case ProfileRecord() as before, ProfileRecord() as after:
            if before.lines and after.lines and before.granularity == after.granularity:
                lines += compared_lines(before.lines, after.lines, old.files, new.files)
    lines.sort(key=lambda line: -abs(line.change_ms))
    return RunComparison(
        before=_compared(store, earlier),
        after=_compared(store, later),
        lines=lines[:_MAX_LINES],
        diff=new.diff_from(old) if subject_of(earlier.run) == subject_of(later.run) else None,
    )


def in_order(store: Store, first: str, second: str) -> list[PastRun]:
    return sorted((past_run(store, first), past_run(store, second)), key=lambda p: p.run.created)


def version_of(store: Store, past: PastRun) -> Version:
    """Return the code that a run stands for. For an edit that it proved, that is the edited."""
    version = store.version(past.run, code_of(past.run))
    judgement = store.judgement(past.run)
    offered = store.offered_files(past.run, judgement) if judgement else {}
    return version.edited(version.name, offered)


def _listed(store: Store, run: RunRecord) -> ListedRun:
    try:
        past = past_run(store, run.id)
    except ProfineError:
        return ListedRun(run=run, result="its record cannot be read", step_ms=None)
    step_ms = None
    with contextlib.suppress(ProfineError):
        step_ms = _compared(store, past).step_ms
    return ListedRun(run=run, result=result_in_brief(past.result), step_ms=step_ms)


def _compared(store: Store, past: PastRun) -> ComparedRun:
    result = past.result
    if isinstance(result, SweepRecord):
        raise ProfineError("A sweep has no one step time, so it cannot be compared with a run.")
    if isinstance(result, BenchmarkRecord):
        # A benchmark stores the code that the user had, and any edit that it proved.
        judgement = store.judgement(past.run)
        is_edited = result.candidate.name == CURRENT or bool(judgement and judgement.offered)
        side = result.candidate if is_edited else result.baseline
        if side.step_ms is None:
            raise ProfineError("One of these runs timed no steps, so they cannot be compared.")
        return ComparedRun(
            run=past.run,
            step_ms=side.step_ms,
            peak_bytes=side.peak_memory_bytes,
            is_search=is_edited and store.has_search(past.run),
        )
    return ComparedRun(
        run=past.run,
        step_ms=result.step_ms,
        is_traced=result.step_timing == "traced",
        peak_bytes=result.memory.peak_bytes if result.memory else None,
    )
