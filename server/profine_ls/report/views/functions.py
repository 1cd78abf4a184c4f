"""Own and cumulative time by function, as a table and as a pstats file."""

import marshal
import re

from profine_ls.probe.wire.results import CallTotal, FunctionTotal, FunctionTotals
from profine_ls.records.views import ViewTable
from profine_ls.report.views import tables
from profine_ls.report.views.tables import Options, Row

_ORDERS = {"total": "cumulative_ms", "own": "own_ms", "calls": "calls", "name": "name"}
_LIBRARY_FOLDER = re.compile(r".*[/\\](?:site-packages|dist-packages|python3\.\d+)[/\\]")

_Key = tuple[str, int, str]
_Amounts = tuple[int, int, float, float]


def functions(totals: FunctionTotals, options: Options) -> tuple[str, list[ViewTable]]:
    shown = tables.columns(
        calls=("Calls", "count"),
        own_ms=("Own", "ms"),
        cumulative_ms=("Cumulative", "ms"),
        per_call_ms=("Per call", "ms"),
        name=("Function", "text"),
        place=("Where", "text"),
    )
    groups = {"Your functions": ("project",), "Libraries and built-ins": ("library", "builtin")}
    found = [
        tables.table(
            title, shown, [_row(f) for f in totals.rows if f.origin in origins], options, _ORDERS
        )
        for title, origins in groups.items()
    ]
    note = f"{tables.span(totals)}, on the host, under cProfile, which slows Python calls."
    if totals.steps is not None:
        note += " Functions that were already running, such as the training loop's, are absent."
    return note, [part for part in found if part.rows]


def as_pstats(totals: FunctionTotals) -> bytes:
    own: dict[_Key, _Amounts] = {}
    callers: dict[_Key, dict[_Key, _Amounts]] = {_key(row): {} for row in totals.rows}
    for row in totals.rows:
        own[_key(row)] = _added(own.get(_key(row)), row)
        for number, call in row.callees.items():
            edges = callers[_key(totals.rows[number])]
            edges[_key(row)] = _added(edges.get(_key(row)), call)
    # A function's entry has its primitive calls first, and an edge has them second.
    return marshal.dumps(
        {key: (first, calls, *times, callers[key]) for key, (calls, first, *times) in own.items()}
    )


def _key(row: FunctionTotal) -> _Key:
    return row.file, row.line, row.name


def _added(before: _Amounts | None, call: CallTotal) -> _Amounts:
    calls, primitive, own_s, cumulative_s = before or (0, 0, 0.0, 0.0)
    return (
        calls + call.calls,
        primitive + call.calls - call.recursive_calls,
        own_s + call.own_ms / 1000,
        cumulative_s + call.cumulative_ms / 1000,
    )


def _row(found: FunctionTotal) -> Row:
    file = found.file if found.origin == "project" else _LIBRARY_FOLDER.sub("", found.file)
    return {
        "name": found.name,
        "place": "" if found.origin == "builtin" else f"{file}:{found.line}",
        "calls": found.calls,
        "own_ms": found.own_ms,
        "cumulative_ms": found.cumulative_ms,
        "per_call_ms": found.cumulative_ms / max(1, found.calls - found.recursive_calls),
    }
