"""Gathers the records that belong together, and writes them as a report.

`latest_report(store)` is the newest result, and `report_of(store, run_id)` that of one stored run.
`report.html.render` turns either into a page that holds the views and needs no script.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.records.changes import BenchmarkRecord, OptimizeRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.runs import PROFILE_KINDS, RunKind, RunRecord
from profine_ls.records.sweep import SweepRecord
from profine_ls.records.views import Counts, ViewName, ViewRecord
from profine_ls.records.watch import WatchRecord
from profine_ls.report.contents import Report
from profine_ls.report.views import tables
from profine_ls.report.views.choice import Rank, view_of
from profine_ls.source.text import printable
from profine_ls.store.folder import Store, file_name, read_record
from profine_ls.store.measurements import Measurements

FOLDER = "report"

_SHOWN_RUNS = 3
_PROFILES = (*PROFILE_KINDS, "timing")


def latest_report(store: Store) -> Report:
    """Report the newest run, with the profile before a benchmark and a search that followed."""
    newest, *earlier = _runs_to_report(store, None)
    report = report_of(store, newest.id)
    search = store.load(OptimizeRecord) if store.has(OptimizeRecord) else None
    if search and search.last_run_id == newest.id:
        is_same_script = newest.kind == "benchmark" and newest.script == search.script
        report = report if is_same_script else report_of(store, search.profile_run_id or newest.id)
        report = replace(report, search=search)
    if report.benchmark and not report.profile:
        profiles = (run for run in earlier if run.kind in _PROFILES and run.script == newest.script)
        if (run := next(profiles, None)) is not None:
            return replace(
                report_of(store, run.id), benchmark=report.benchmark, search=report.search
            )
    return report


def latest_profile_report(store: Store) -> Report:
    """Report the newest profile of a script or a module, whatever has run since."""
    return report_of(store, _runs_to_report(store, (*_PROFILES, "module"))[0].id)


def _runs_to_report(store: Store, kinds: Collection[RunKind] | None) -> list[RunRecord]:
    if not (runs := store.runs(kinds)):
        raise ProfineError("There is nothing to report yet. Profile a script first.")
    return runs


def report_of(store: Store, run_id: str) -> Report:
    folder = store.run_folder(run_id)
    if not (folder / file_name(RunRecord)).is_file():
        newest = ", ".join(run.id for run in store.runs(None)[:_SHOWN_RUNS])
        known = f"The newest are {newest}." if newest else "Profile a script first."
        raise ProfineError(f"There is no stored run {run_id}. {known}")
    run = read_record(RunRecord, folder)
    if run.kind == "sweep":
        return Report(None, {}, None, None, sweep=read_record(SweepRecord, folder))
    if run.kind == "watch":
        watch = read_record(WatchRecord, folder)
        return Report(watch.profile, store.snapshot(run), None, None, watch=watch)
    if run.kind != "benchmark":
        return _with_profile(store, read_record(ProfileRecord, folder))
    benchmark = read_record(BenchmarkRecord, folder)
    search = read_record(OptimizeRecord, folder) if store.has_search(run) else None
    profiled = store.run_folder(search.profile_run_id) if search and search.profile_run_id else None
    if profiled is None or not profiled.is_dir():
        return Report(None, {}, benchmark, search)
    return _with_profile(store, read_record(ProfileRecord, profiled), benchmark, search)


def ranks_of(store: Store, profile: ProfileRecord, only: int | None = None) -> list[Rank]:
    """Return a profile's ranks, starting with the one whose costs the record shows."""
    folders = store.run_folder(profile.run_id).glob(f"ranks/*/{file_name(Counts)}")
    numbers = sorted(int(p.parent.name) for p in folders if p.parent.name.isdecimal())
    if only is not None and only not in (numbers or [0]):
        known = ", ".join(map(str, numbers or [0]))
        raise ProfineError(f"This profile has no rank {only}. It has {known}.")
    numbers.sort(key=lambda number: number != profile.rank)
    ranks = [
        Rank(
            n,
            read_record(Counts, store.run_folder(profile.run_id) / f"ranks/{n}"),
            n == profile.rank,
        )
        for n in (numbers if only is None or not numbers else [only])
    ]
    return ranks or [Rank(0, Counts(), True)]


def write_view(
    store: Store, report: Report, name: ViewName, options: tables.Options, rank: int | None
) -> tuple[ViewRecord, Path]:
    profile = report.required_profile
    chosen = report.rank if rank is None else ranks_of(store, profile, rank)[0]
    if chosen is None:
        raise ProfineError("Views are of a profile, and a watched training has none.")
    view = view_of(name, profile, report.sources, chosen, options)
    path = store.folder / FOLDER / f"{name}.txt"
    store.write(path, printable(tables.as_text(view)).encode())
    return view, path


def write_report(store: Store, report: Report) -> list[Path]:
    from profine_ls.report import html, pull_request  # The chart library is slow to import.

    pages = {"report.html": html.render(report), "report.md": pull_request.render(report)}
    for name, text in pages.items():
        store.write(store.folder / FOLDER / name, printable(text).encode())
    return [store.folder / FOLDER / name for name in pages]


def write_sweep_page(store: Store, record: SweepRecord) -> Path:
    from profine_ls.report import html

    path = store.folder_of(SweepRecord) / "sweep.html"
    page = html.render(Report(None, {}, None, None, sweep=record))
    return store.write(path, page.encode())


def _with_profile(
    store: Store,
    profile: ProfileRecord,
    benchmark: BenchmarkRecord | None = None,
    search: OptimizeRecord | None = None,
) -> Report:
    try:
        (rank,) = ranks_of(store, profile, profile.rank)
    except ProfineError:  # The views are lost, but not the profile.
        rank = Rank(profile.rank, Counts(), True)
    return Report(profile, Measurements.of(store, profile).snapshot, benchmark, search, rank)
