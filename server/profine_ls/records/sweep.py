"""Throughput over batch sizes and runtimes, or over one of a script's arguments."""

from typing import Literal

from profine_ls.probe.wire.jobs import StoppingRules
from profine_ls.probe.wire.results import Environment, OutputCheck, SweepEnding
from profine_ls.probe.wire.targets import BuiltTarget
from profine_ls.records.base import Model, ScriptRecord


class Latency(Model):
    """Latencies are in milliseconds for one call or one step."""

    mean: float
    p50: float
    p95: float
    p99: float


class SweepRow(Model):
    """A row holds a measurement, or the reason why there is none."""

    runtime: str | None  # This is None for a script.
    value: int | str | None  # This is the batch size, or the value of the script's argument.
    error: str | None = None
    latency_ms: Latency | None = None
    throughput: float | None = None  # This counts the record's `unit` per second.
    peak_memory_bytes: int | None = None
    stable: bool | None = None
    windows: int | None = None
    outputs: OutputCheck | None = None  # Other runtimes are compared with eager. A script has none.
    prepare_s: float | None = None  # This covers conversion, compilation and warm-up.
    best: bool = False


class SweepRecord(ScriptRecord):
    run_id: str
    target: BuiltTarget | None
    argument: str | None
    hardware: str
    environment: Environment
    unit: Literal["samples", "calls", "steps"]
    rules: StoppingRules
    rows: list[SweepRow]
    endings: dict[str, SweepEnding]  # These say why each runtime or argument stopped growing.
    spent_dollars: float | None = None
    warnings: list[str] = []
    cancelled: bool = False  # A cancelled sweep holds the rows that were finished by then.

    @property
    def best(self) -> SweepRow | None:
        return next((row for row in self.rows if row.best), None)
