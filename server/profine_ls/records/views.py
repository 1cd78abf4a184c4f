"""What one rank's observers counted, stored beside a profile, and the views made of it."""

from dataclasses import dataclass
from typing import Literal

from profine_ls.probe.wire.results import ActionTotals, FunctionTotals, LineTotal, Period
from profine_ls.records.base import Model, Record

ViewName = Literal["lines", "actions", "functions", "operators"]


class OperatorTotal(Model):
    """An operator's totals, FLOPs and memory include the operators that it calls."""

    name: str
    shapes: str
    module: str  # This is empty outside modules. A backward operator has its forward one's.
    outermost: bool
    calls: int
    own_ms: float
    total_ms: float
    own_device_ms: float | None
    total_device_ms: float | None
    flops: float  # This is estimated from shapes.
    allocated_bytes: int | None


@dataclass
class OperatorTotals(Period):
    rows: list[OperatorTotal]


@dataclass
class LineTotals(Period):
    rows: list[LineTotal]


class Counts(Record):
    """Each field is None if its observer did not run."""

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
    file: str | None = None  # Only a listing, whose rows have a `line`, names a file.
    columns: list[Column]
    rows: list[dict[str, str | int | float | None]]
    left_out: int = 0  # This many rows are past the limit.


class ViewRecord(Record):
    view: ViewName
    run_id: str
    rank: int
    note: str  # This says how the numbers were measured.
    tables: list[ViewTable]
