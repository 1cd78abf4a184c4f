"""A stored profile's data as files for other tools, one folder a rank."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

from profine_ls.attribution.memory import memory_events
from profine_ls.attribution.trace.chrome import read_trace
from profine_ls.attribution.trace.layout import Layout
from profine_ls.errors import ProfineError
from profine_ls.records.profile import ProfileRecord
from profine_ls.report.contents import Report
from profine_ls.report.views import tables
from profine_ls.report.views.choice import Rank, view_of, why_missing
from profine_ls.report.views.functions import as_pstats
from profine_ls.source.text import printable
from profine_ls.store.folder import TRACE, XLA_TRACE, Store
from profine_ls.store.reporting import FOLDER, ranks_of
from profine_ls.store.traces import trace_chunks

Export = Literal["trace", "memory", "summary", "pstats"]
EXPORTS: tuple[Export, ...] = get_args(Export)


def export(
    store: Store, report: Report, wanted: Sequence[Export] | None, only_rank: int | None
) -> list[Path]:
    """Write the wanted exports, or all that the run has if `wanted` is None."""
    profile = report.required_profile
    ranks = ranks_of(store, profile, only_rank)
    written: list[Path] = []
    for kind in wanted or EXPORTS:
        paths = [path for rank in ranks for path in _write(store, profile, rank, kind)]
        if wanted and not paths:
            cause = why_missing("functions" if kind == "pstats" else "operators", profile, ranks[0])
            raise ProfineError(f"This profile has no {kind} to export: {cause}.")
        written += paths
    if not written:
        cause = why_missing("operators", profile, ranks[0])
        raise ProfineError(f"This profile has nothing to export: {cause}.")
    return written


def _write(store: Store, profile: ProfileRecord, rank: Rank, kind: Export) -> Iterator[Path]:
    stored = store.run_folder(profile.run_id) / "ranks" / str(rank.number)
    has_trace, counts = (stored / TRACE).is_file(), rank.counts
    files: dict[str, Callable[[], bytes]] = {}
    if kind == "trace" and has_trace:
        files["trace.json"] = lambda: b"".join(trace_chunks(stored / TRACE))
    elif kind == "trace" and (stored / XLA_TRACE).is_file():
        # TensorBoard's profiler looks in this folder.
        files[f"plugins/profile/{profile.run_id}/{XLA_TRACE}"] = (stored / XLA_TRACE).read_bytes
    elif kind == "memory" and has_trace:
        files["memory.csv"] = lambda: _memory(stored / TRACE)
    elif kind == "summary" and counts.operators:
        view = view_of("operators", profile, {}, rank, tables.Options(limit=0))
        files["summary.txt"] = lambda: printable(tables.as_text(view)).encode()
    elif kind == "pstats" and (totals := counts.functions):
        files["functions.pstats"] = lambda: as_pstats(totals)
    for name, contents in files.items():
        path = store.folder / FOLDER / Path(profile.run_id).name / f"rank-{rank.number}" / name
        yield store.write(path, contents())


def _memory(path: Path) -> bytes:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["ms", "change_bytes", "held_bytes", "phase", "file", "line"])
    layout = Layout(read_trace(trace_chunks(path), str(path)), lambda file: file)
    for ms, change, held, activity in memory_events(layout):
        table.writerow([round(ms, 3), change, held, activity.region, *(activity.owner or ("", ""))])
    return text.getvalue().encode(errors="replace")
