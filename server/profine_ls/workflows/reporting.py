"""Gathers the latest records that belong together, and writes them as a report."""

from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.records.base import RecordT
from profine_ls.records.changes import BenchmarkRecord, OptimizeRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.report.contents import Report
from profine_ls.source.writing import write_atomically
from profine_ls.workflows.measurements import Measurements
from profine_ls.workflows.store import Store, file_name

FOLDER = "report"


def latest_report(store: Store) -> Report:
    """A benchmark or a search from before the profile is about other code, and is left out."""
    profile, profiled = _latest(store, ProfileRecord)
    benchmark, benchmarked = _latest(store, BenchmarkRecord)
    search, searched = _latest(store, OptimizeRecord)
    benchmark = benchmark if benchmarked >= profiled else None
    search = search if searched >= max(profiled, benchmarked) else None
    if profile and benchmark and profile.script != benchmark.script:
        profile = None
    if profile is None and benchmark is None:
        raise ProfineError("There is nothing to report yet. Profile a script first.")
    sources = Measurements.of(store, profile).snapshot if profile else {}
    return Report(profile, sources, benchmark, search)


def write_report(store: Store, report: Report) -> list[Path]:
    from profine_ls.report import html, pull_request  # the chart library is slow to import

    pages = {"report.html": html.render(report), "report.md": pull_request.render(report)}
    for name, text in pages.items():
        write_atomically(store.folder / FOLDER / name, text.encode(errors="replace"))
    return [store.folder / FOLDER / name for name in pages]


def _latest(store: Store, kind: type[RecordT]) -> tuple[RecordT | None, int]:
    if not store.has(kind):
        return None, 0
    return store.load(kind), (store.folder_of(kind) / file_name(kind)).stat().st_mtime_ns
