"""Gathers the records that belong together, and writes them as a report.

`latest_report(store)` is the newest result, and `report_of(store, run_id)` that of one stored run.
`report.html.render` turns either into a page that holds the views and needs no script.
"""

from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.records.base import RecordT
from profine_ls.records.changes import BenchmarkRecord, OptimizeRecord
from profine_ls.records.profile import ModuleProfile, ProfileRecord
from profine_ls.records.runs import RunRecord
from profine_ls.records.sweep import SweepRecord
from profine_ls.records.views import Counts, ViewName, ViewRecord
from profine_ls.report.contents import Report
from profine_ls.report.views import tables
from profine_ls.report.views.choice import Rank, view_of
from profine_ls.source.text import printable
from profine_ls.store.folder import Store, file_name, read_record
from profine_ls.store.measurements import Measurements

FOLDER = "report"

_SHOWN_RUNS = 3


def latest_report(store: Store) -> Report:
    """A benchmark or a search from before the profile is about other code, and is left out."""
    profile, profiled = _latest(store, ProfileRecord)
    benchmark, benchmarked = _latest(store, BenchmarkRecord)
    search, searched = _latest(store, OptimizeRecord)
    module, module_profiled = _latest(store, ModuleProfile)
    sweep, swept = _latest(store, SweepRecord)
    newest = max(profiled, benchmarked, searched, module_profiled, swept)
    if sweep and swept == newest:
        return Report(None, {}, None, None, sweep=sweep)
    if module and module_profiled == newest:
        return _with_profile(store, module)
    benchmark = benchmark if benchmarked >= profiled else None
    search = search if searched >= max(profiled, benchmarked) else None
    script = next((record.script for record in (search, benchmark) if record), None)
    if benchmark and benchmark.script != script:
        benchmark = None
    if profile and script and profile.script != script:
        if search and search.profile_run_id and not benchmark:
            profile = read_record(ProfileRecord, store.run_folder(search.profile_run_id))
        else:
            profile = None
    if profile is None and benchmark is None:
        raise ProfineError("There is nothing to report yet. Profile a script first.")
    if profile is None:
        return Report(None, {}, benchmark, search)
    return _with_profile(store, profile, benchmark, search)


def latest_profile_report(store: Store) -> Report:
    """Of a script or a module, whatever was benchmarked or swept since."""
    found = [_latest(store, ProfileRecord), _latest(store, ModuleProfile)]
    profile, _ = max(found, key=lambda pair: pair[1])
    if profile is None:
        raise ProfineError("There is nothing to report yet. Profile a script first.")
    return _with_profile(store, profile)


def report_of(store: Store, run_id: str) -> Report:
    folder = store.run_folder(run_id)
    if not (folder / file_name(RunRecord)).is_file():
        newest = ", ".join(run.id for run in store.runs(None)[:_SHOWN_RUNS])
        known = f"The newest are {newest}." if newest else "Profile a script first."
        raise ProfineError(f"There is no stored run {run_id}. {known}")
    run = read_record(RunRecord, folder)
    if run.kind == "sweep":
        return Report(None, {}, None, None, sweep=read_record(SweepRecord, folder))
    if run.kind != "benchmark":
        return _with_profile(store, read_record(ProfileRecord, folder))
    benchmark = read_record(BenchmarkRecord, folder)
    search = read_record(OptimizeRecord, folder) if store.has_search(run) else None
    profiled = store.run_folder(search.profile_run_id) if search and search.profile_run_id else None
    if profiled is None or not profiled.is_dir():
        return Report(None, {}, benchmark, search)
    return _with_profile(store, read_record(ProfileRecord, profiled), benchmark, search)


def ranks_of(store: Store, profile: ProfileRecord, only: int | None = None) -> list[Rank]:
    """The one that the record shows comes first."""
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
    assert chosen is not None
    view = view_of(name, profile, report.sources, chosen, options)
    path = store.folder / FOLDER / f"{name}.txt"
    store.write(path, printable(tables.as_text(view)).encode())
    return view, path


def write_report(store: Store, report: Report) -> list[Path]:
    from profine_ls.report import (
        html,
        pull_request,  # the chart library is slow to import
    )

    pages = {"report.html": html.render(report), "report.md": pull_request.render(report)}
    for name, text in pages.items():
        store.write(store.folder / FOLDER / name, printable(text).encode())
    return [store.folder / FOLDER / name for name in pages]


def write_sweep_page(store: Store, record: SweepRecord) -> Path:
    from profine_ls.report import html

    path = store.folder_of(SweepRecord) / "sweep.html"
    page = html.render(Report(None, {}, None, None, sweep=record))
    store.write(path, page.encode())
    return path


def _with_profile(
    store: Store,
    profile: ProfileRecord,
    benchmark: BenchmarkRecord | None = None,
    search: OptimizeRecord | None = None,
) -> Report:
    try:
        (rank,) = ranks_of(store, profile, profile.rank)
    except ProfineError:  # the views are lost, but not the profile
        rank = Rank(profile.rank, Counts(), True)
    return Report(profile, Measurements.of(store, profile).snapshot, benchmark, search, rank)


def _latest(store: Store, kind: type[RecordT]) -> tuple[RecordT | None, int]:
    if not store.has(kind):
        return None, 0
    return store.load(kind), (store.folder_of(kind) / file_name(kind)).stat().st_mtime_ns
