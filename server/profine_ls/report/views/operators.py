"""Operators by name, by input shape or by module."""

from collections import defaultdict
from collections.abc import Iterable

from profine_ls.records.views import OperatorTotal, OperatorTotals, ViewTable
from profine_ls.report.views import tables
from profine_ls.report.views.tables import Options, Row

_TITLES = {"name": "By name", "shape": "By input shape", "module": "By module"}
_SUMS = "calls own_ms total_ms own_device_ms total_device_ms flops allocated_bytes".split()
_NO_MODULE = "(outside modules)"


def operators(totals: OperatorTotals, options: Options) -> tuple[str, list[ViewTable]]:
    by_module = options.group_by == "module"
    groups: dict[tuple[str, str], list[OperatorTotal]] = defaultdict(list)
    for row in totals.rows:
        if by_module and row.outermost:  # Nested operators would count twice.
            groups[row.module or _NO_MODULE, ""].append(row)
        elif not by_module:
            groups[row.name, row.shapes if options.group_by == "shape" else ""].append(row)
    rows: list[Row] = [
        {
            "name": name,
            "shapes": shapes,
            **{key: _sum(getattr(m, key) for m in members) for key in _SUMS},
        }
        for (name, shapes), members in groups.items()
    ]
    described = {
        "calls": ("Operators" if by_module else "Calls", "count"),
        "own_ms": ("Own", "ms"),
        "total_ms": ("Total", "ms"),
        "own_device_ms": ("Own, GPU", "ms"),
        "total_device_ms": ("Total, GPU", "ms"),
        "flops": ("FLOPs", "flops"),
        "allocated_bytes": ("Allocates", "bytes"),
        "name": ("Module" if by_module else "Operator", "text"),
        "shapes": ("Inputs", "text"),
    }
    absent = {key for key in described if not any(row[key] for row in rows)}
    absent |= {"own_ms", "own_device_ms"} if by_module else set()
    shown = tables.columns(**{key: own for key, own in described.items() if key not in absent})
    orders = {
        "own-device": "own_device_ms",
        "total-device": "total_device_ms",
        "own": "own_ms",
        "total": "total_ms",
        "calls": "calls",
        "flops": "flops",
        "memory": "allocated_bytes",
        "name": "name",
    }
    orders = {name: key for name, key in orders.items() if key not in absent}
    rows = [{column.key: row[column.key] for column in shown} for row in rows]
    note = (
        f"{tables.span(totals)}, as traced, which slows the host. Total, FLOPs and memory include "
        "the operators that one calls; a module's include its backward pass, but not its "
        "submodules. FLOPs are estimated from shapes."
    )
    title = _TITLES[options.group_by]
    return note, [tables.table(title, shown, rows, options, orders)] if rows else []


def _sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
