"""What Profine concludes from the code and from a profile."""

from typing import Literal

from profine_ls.records.base import EditClass, Location, Model, Record, ScriptRecord


class Component(Location):
    name: str
    options: dict[str, str] = {}  # keyword arguments, as written


class ArchitectureRecord(ScriptRecord):
    files: list[str]
    training_loops: list[Location]
    models: list[Component]
    optimizers: list[Component]
    loaders: list[Component]
    precision: list[Component]
    distributed: list[Component]
    compilation: list[Component]


class Bottleneck(Location):
    share: float
    cost_ms: float
    reason: str


Bound = Literal["input", "launch", "compute", "optimizer", "host"]


class BottleneckReport(ScriptRecord):
    run_id: str
    bound: Bound
    summary: str
    bottlenecks: list[Bottleneck]


class FindingEntry(Location):
    rule: str
    column: int  # from 1
    message: str
    fixable: bool
    edit_class: EditClass


class CheckRecord(Record):
    findings: list[FindingEntry]
    fixed: list[FindingEntry] = []
    diff: str | None = None
    errors: list[str] = []


class Suggestion(Model):
    rank: int
    rule: str
    title: str
    explanation: str
    edit_class: EditClass
    fixable: bool
    # What the affected lines cost today, which bounds the gain. None without a profile.
    share: float | None
    cost_ms: float | None
    no_effect: str | None  # why the edit cannot help on the profiled machine
    findings: list[FindingEntry]


class SuggestionReport(ScriptRecord):
    run_id: str | None
    suggestions: list[Suggestion]
