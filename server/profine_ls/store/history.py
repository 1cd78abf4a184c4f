"""Stored runs, as an editor lists and compares them."""

import contextlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.runs import PROFILE_KINDS, SCRIPT_KINDS, RunRecord
from profine_ls.records.sweep import SweepRecord
from profine_ls.store.folder import Store, read_record
from profine_ls.store.measurements import Measurements

Result = ProfileRecord | BenchmarkRecord | SweepRecord
_RESULTS: dict[str, type[Result]] = {"benchmark": BenchmarkRecord, "sweep": SweepRecord}


@dataclass(frozen=True)
class PastRun:
    run: RunRecord
    result: Result


def stored_runs(store: Store) -> list[RunRecord]:
    """Return all stored runs, newest first, from a cache that is cheap on every keystroke."""
    try:
        return _runs(store.folder, store.folder_of(RunRecord).stat().st_mtime_ns)
    except OSError:
        return []


def past_run(store: Store, run_id: str) -> PastRun:
    for run in stored_runs(store):
        if run.id == run_id:
            kind = _RESULTS.get(run.kind, ProfileRecord)
            return PastRun(run, _result(kind, store.run_folder(run_id)))
    raise ProfineError("That run is no longer stored.")


def last_run(store: Store, path: str) -> PastRun | None:
    """Return the newest profile or benchmark that a file took part in."""
    runs = (run for run in stored_runs(store) if run.kind in SCRIPT_KINDS and path in run.files)
    try:
        return next((past_run(store, run.id) for run in runs), None)
    except ProfineError:
        return None


def measurements_for(store: Store, path: str) -> Measurements | None:
    """Return the newest profile that covers a file."""
    runs = (run for run in stored_runs(store) if run.kind in PROFILE_KINDS and path in run.files)
    try:
        return next((_measurements(store.folder, run.id) for run in runs), None)
    except ProfineError:
        return None


def costs_shown_in(store: Store, path: str, of_script: Measurements | None) -> Measurements | None:
    """Return the profile whose costs a file shows: a module's, if that is the newer one."""
    kinds = (*PROFILE_KINDS, "module")
    newest = next((r for r in stored_runs(store) if r.kind in kinds and path in r.files), None)
    with contextlib.suppress(ProfineError):
        if newest is not None and newest.kind == "module":
            measured = _measurements(store.folder, newest.id)
            return measured if any(c.file == path for c in measured.profile.lines) else of_script
    return of_script


@lru_cache(maxsize=8)
def _runs(folder: Path, _changed: int) -> list[RunRecord]:
    return Store(folder).runs(None)


@lru_cache(maxsize=32)
def _result(kind: type[Result], folder: Path) -> Result:
    return read_record(kind, folder)


@lru_cache(maxsize=8)
def _measurements(folder: Path, run_id: str) -> Measurements:
    store = Store(folder)
    return Measurements.of(store, read_record(ProfileRecord, store.run_folder(run_id)))
