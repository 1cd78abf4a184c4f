"""A real training, as it is watched."""

from datetime import datetime
from typing import Literal

from profine_ls.records.base import Location, Model, Record, ScriptRecord
from profine_ls.records.profile import ProfileRecord


class Point(Model):
    """A point stands for the steps since the one before it."""

    step: int
    step_ms: float  # This leaves out pauses, such as evaluation.
    host_bytes: int | None
    device_bytes: int | None


class Change(Model):
    """From this step on, the usual step took another time."""

    step: int
    before_ms: float
    after_ms: float
    place: Location | None  # This line changed most. None means that all changed alike.
    line_factor: float | None  # This is None for a line that hardly ran before.
    has_denormals: bool = False


class Straggler(Model):
    rank: int
    place: Location | None  # It spends much longer on this line than the others do.


class WatchRecord(ScriptRecord):
    run_id: str
    state: Literal["starting", "training", "ended"]
    updated: datetime
    elapsed_s: float
    steps: int = 0
    planned_steps: int | None = None
    left_s: float | None = None  # This is an estimate.
    exit_code: int | None = None
    history: list[Point] = []
    changes: list[Change] = []
    stragglers: list[Straggler] = []
    host_growth_bytes_per_s: float | None = None
    host_full_in_s: float | None = None
    stall: str | None = None  # This says where the processes are, while no step comes.
    fault: str | None = None  # This ended the watching of a process, and not its training.
    profile: ProfileRecord | None = None


class StackFrame(Model):
    function: str
    file: str
    line: int


class SampledLine(StackFrame):
    share: float
    source: str


class SampledProcess(Model):
    pid: int
    is_worker: bool
    lines: list[SampledLine]  # These are the job's own lines, and not those of libraries.
    stack: list[StackFrame]  # This is the most frequent one, outermost first.
    stack_share: float


class RunningJob(Record):
    """This holds samples of the main thread of each process of a job."""

    seconds: float
    processes: list[SampledProcess]
