"""What the probe measured. Each process saves its own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .evidence import Evidence
from .facts import Facts
from .place import Place
from .targets import SeenModule
from .training import (
    Collection,
    EpochEnds,
    GraphLink,
    GrowingContainer,
    LineTime,
    Operation,
    Padding,
    Peaks,
    SeenMode,
    Wait,
)

ActionKind = Literal["hook", "range"]
SweepEnding = Literal[
    "given", "saturated", "memory", "time", "limit", "short", "failed", "cancelled"
]


@dataclass
class Environment:
    python: str | None = None
    torch: str | None = None
    device: str = "cpu"  # torch's device type
    device_name: str | None = None
    threads: int | None = None
    compute_capability: float | None = None


@dataclass
class LineSample:
    """Host time on one line while only the line timer was attached."""

    file: str
    line: int
    ms: float
    hits: float = 0
    calls: float = 0  # Python calls made from the line, each of which the timer slows
    callee_ms: float = 0.0  # in the user's own functions, called from the line
    caller: tuple[str, int] | None = None


@dataclass(frozen=True)
class LineTotal(Place):
    """Over all the steps that the line timer saw."""

    function: str
    hits: int
    ms: float  # with what the line calls


@dataclass
class ActionTotal:
    kind: ActionKind
    name: str
    count: int
    total_ms: float


@dataclass(frozen=True)
class CallTotal:
    calls: int
    recursive_calls: int
    own_ms: float
    cumulative_ms: float


@dataclass(frozen=True)
class FunctionTotal(Place, CallTotal):
    origin: Literal["project", "library", "builtin", "probe"]
    name: str
    callees: dict[int, CallTotal]  # by their position among the rows


@dataclass
class Period:
    """The part of a run that one profiler saw."""

    steps: int | None  # None for the whole run
    ms: float


@dataclass
class ActionTotals(Period):
    rows: list[ActionTotal]


@dataclass
class FunctionTotals(Period):
    rows: list[FunctionTotal]


@dataclass
class XlaCounters:
    compilations: int
    compile_ms: float
    fallbacks: dict[str, int]  # operators that ran on the host


@dataclass
class ObservedModel:
    name: str
    parameters: int
    dtypes: list[str]


@dataclass
class ObservedLoader:
    dataset: str
    batch_size: int | None
    workers: int
    pin_memory: bool


@dataclass
class Observed:
    """What the traced steps really used."""

    models: list[ObservedModel]
    module_classes: list[str]
    optimizers: list[str]
    loaders: list[ObservedLoader]
    precisions: list[str]  # of autocast
    strategy: str | None
    samples_per_step: float | None
    samples_from: Literal["loader", "model input", "argument"]
    shapes_vary: bool = False  # of the model's input, beyond the size of the batch
    tools: list[str] | None = None  # those at hand of the ones that some edits need


@dataclass(frozen=True)
class CompilerEvent(Place):
    kind: Literal["graph_break", "recompile"]
    reason: str
    count: int = 1  # compilations that it caused
    ms: float | None = None  # that they took


@dataclass
class Compilation:
    ms: float
    events: list[CompilerEvent]


@dataclass
class OutputCheck:
    status: Literal["same", "different", "unknown"]
    reason: str
    error: float | None = None  # relative


@dataclass
class SweepPoint:
    batch: int | None
    error: str | None = None
    latencies_ms: list[float] = field(default_factory=list)  # of the windows that count
    windows: int | None = None
    stable: bool | None = None
    peak_memory_bytes: int | None = None
    prepare_s: float | None = None
    outputs: OutputCheck | None = None


@dataclass
class SweepResult:
    """Saved before each batch size, so that a crash loses only that one."""

    environment: Environment | None = None
    points: list[SweepPoint] = field(default_factory=list)
    attempting: int | None = None
    ending: SweepEnding | None = None


@dataclass
class WindowsResult:
    count: int
    stable: bool
    steps: int  # the last ones, which count
    saturated: bool


@dataclass
class ProcessResult:
    rank: int = 0
    environment: Environment = field(default_factory=Environment)
    imported: list[str] = field(default_factory=list)
    configuration: list[str] = field(default_factory=list)  # the project's files that it read
    line_steps: list[list[LineSample]] = field(default_factory=list)
    line_totals: list[LineTotal] = field(default_factory=list)
    actions: ActionTotals | None = None
    functions: FunctionTotals | None = None


@dataclass
class WholeRunResult(ProcessResult):
    """A process from its start to its end, which counts as one step."""

    ms: float = 0.0


@dataclass
class ProbeResult(ProcessResult):
    """What one training process measured."""

    step_source: str = ""
    finished: bool = False  # False if the script ended before the plan did
    cannot_cut_epochs: bool = False  # The seal is not tight on this machine.
    startup_ms: float = 0.0  # from the start of the process to the end of the first step
    preloaded_ms: float = 0.0  # in a forked run, the part of that which the fork server took
    cores: int = 1  # that it may use
    step_ms: list[float | None] = field(default_factory=list)  # None where not timed
    losses: list[float | None] = field(default_factory=list)  # None if missing or not finite
    peak_memory_bytes: int | None = None
    reserved_memory_bytes: int | None = None
    total_memory_bytes: int | None = None
    available_memory_bytes: int | None = None  # What other processes leave of the device's memory.
    memory_share: float | None = None  # What the run itself needs of the device's memory.
    host_memory_share: float | None = None
    random_state: str | None = None  # a digest, taken after the first step
    runs_ahead: bool = False  # At a pause, the host was a whole step ahead of the device.
    loader_workers: int = 0  # the most that one loader started, in a timed run
    workers_persist: bool = False
    phase_ends: dict[str, int] = field(default_factory=dict)
    sampled_steps: list[list[LineSample]] = field(default_factory=list)  # if dense with Python
    diverged: bool = False  # it has losses, and none after the first is finite
    cannot_trace: bool = False  # this build of torch has no Kineto
    merged_lines: list[tuple[str, int]] = field(default_factory=list)  # too hot to mark each hit
    trace: str | None = None
    trace_cut: bool = False  # the trace reached its size limit
    observed: Observed | None = None
    facts: Facts | None = None
    compilation: Compilation | None = None
    container_growth: list[GrowingContainer] = field(default_factory=list)
    graph_links: list[GraphLink] = field(default_factory=list)
    early_line_steps: list[list[LineSample]] = field(default_factory=list)  # in the warm-up
    collections: list[Collection] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    thread_lines: list[LineTime] = field(default_factory=list)
    contention: float = 0.0  # the part of training's own work that it loses to those threads
    modes: list[SeenMode] = field(default_factory=list)
    padding: Padding | None = None
    peaks: Peaks | None = None
    tf32: list[Operation] = field(default_factory=list)  # It may be used for these.
    planned_steps: int | None = None
    epoch_ends: EpochEnds | None = None
    other_device_users: int = 0
    compiles: bool = False
    replays_graphs: bool = False
    modules: list[SeenModule] = field(default_factory=list)
    silenced_profilers: list[str] = field(default_factory=list)
    python_profiler: bool = False  # one of the script's own ran in the clean timing
    xla: tuple[XlaCounters, XlaCounters] | None = None  # before and after the clean timing
    xla_trace: str | None = None
    windows: WindowsResult | None = None
    evidence: Evidence | None = None
    lines_run: list[tuple[str, int]] = field(default_factory=list)  # in any process


@dataclass
class WorkerResult:
    """Line times in one data loader worker."""

    rank: int
    batches: int
    lines: list[LineSample]
