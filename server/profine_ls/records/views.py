"""What one rank's observers counted, stored beside a profile, and the views made of it."""

from dataclasses import dataclass
from typing import Literal

from profine_ls.probe.wire.results import ActionTotals, FunctionTotals, LineTotal, Period
from profine_ls.records.base import Model, Record

ViewName = Literal["lines", "actions", "functions", "operators"]


class OperatorTotal(Model):
    """Totals, FLOPs and memory include the operators that it calls."""

    name: str
    shapes: str
    module: str  # empty outside any; in the backward pass, that of the forward operator
    outermost: bool
    calls: int
    own_ms: float
    total_ms: float
    own_device_ms: float | None
    total_device_ms: float | None
    flops: float  # estimated from shapes
    allocated_bytes: int | None


@dataclass
class OperatorTotals(Period):
    rows: list[OperatorTotal]


@dataclass
class LineTotals(Period):
    rows: list[LineTotal]


class Counts(Record):
    """None where that observer did not run."""

    lines: LineTotals | None = None
    actions: ActionTotals | None = None
    functions: FunctionTotals | None = None
    operators: OperatorTotals | None = None


class Column(Model):
    key: str
    title: str
    kind: Literal["text", "source", "count", "ms", "share", "bytes", "flops"]


class ViewTable(Model):
    title: str
    note: str = ""
    file: str | None = None  # of a listing, whose rows have a `line`
    columns: list[Column]
    rows: list[dict[str, str | int | float | None]]
    left_out: int = 0  # rows past the limit


class ViewRecord(Record):
    view: ViewName
    run_id: str
    rank: int
    note: str  # how its numbers were taken
    tables: list[ViewTable]
