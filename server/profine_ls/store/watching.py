"""The records of trainings that are being watched, which the editor reads as they change."""

import contextlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.records.base import load_record
from profine_ls.records.watch import WatchRecord
from profine_ls.source.writing import write_atomically
from profine_ls.store.folder import Store, serialize

_SUFFIX = ".live"  # An editor reads the project again whenever a `.json` file changes here.
# A record that is this old was left by a watch that was killed.
_SILENT, _ABANDONED = timedelta(seconds=30), timedelta(days=7)


def publish(store: Store, record: WatchRecord) -> None:
    write_atomically(_path(store, record.run_id), serialize(record))


def withdraw(store: Store, run_id: str) -> None:
    """Remove a watch's live record, and any that have been abandoned."""
    now = datetime.now(UTC)
    old = [each.run_id for each in _records(store) if now - each.updated > _ABANDONED]
    for name in (run_id, *old):
        _path(store, name).unlink(missing_ok=True)


def live_watch(store: Store, script: str) -> WatchRecord | None:
    """Return the newest watch of the script that is still going on."""
    now = datetime.now(UTC)
    live = (r for r in _records(store) if r.script == script and now - r.updated < _SILENT)
    return max(live, key=lambda record: record.run_id, default=None)


def _records(store: Store) -> list[WatchRecord]:
    records = []
    for path in store.folder_of(WatchRecord).glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError, ProfineError):  # It may just have ended.
            records.append(load_record(WatchRecord, path.read_bytes(), str(path)))
    return records


def _path(store: Store, run_id: str) -> Path:
    return store.folder_of(WatchRecord) / f"{Path(run_id).name}{_SUFFIX}"
