"""What the probe measured. Each process saves its own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .evidence import Evidence
from .facts import Facts
from .jobs import Library
from .place import Place
from .shadows import Shadowed
from .targets import SeenModule
from .training import (
    EpochEnds,
    GraphLink,
    GrowingContainer,
    HostMemory,
    IntervalWork,
    LineTime,
    Operation,
    Padding,
    Pause,
    Peaks,
    SeenMode,
    Unseen,
    Wait,
    Work,
)

ActionKind = Literal["hook", "range"]
SweepEnding = Literal[
    "given", "saturated", "memory", "time", "limit", "short", "failed", "cancelled"
]


@dataclass
class Environment:
    python: str | None = None
    torch: str | None = None
    device: str = "cpu"  # This is torch's device type.
    device_name: str | None = None
    threads: int | None = None
    compute_capability: float | None = None


@dataclass
class LineSample:
    """Holds the host time on one line while only the line timer was attached."""

    file: str
    line: int
    ms: float
    hits: float = 0
    calls: float = 0  # The line made this many Python calls, each of which the timer slows.
    callee_ms: float = 0.0  # This time was spent in the user's functions that the line called.
    caller: tuple[str, int] | None = None


@dataclass(frozen=True)
class LineTotal(Place):
    """Holds a line's totals over all the steps that the line timer saw."""

    function: str
    hits: int
    ms: float  # This includes what the line calls.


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
    callees: dict[int, CallTotal]  # The key is an index into the rows.


@dataclass
class Period:
    """Describes the part of a run that one profiler saw."""

    steps: int | None  # It is None for the whole run.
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
    fallbacks: dict[str, int]  # These operators ran on the host.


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
    """Describes what the traced steps really used."""

    models: list[ObservedModel]
    module_classes: list[str]
    optimizers: list[str]
    loaders: list[ObservedLoader]
    precisions: list[str]  # These are autocast's dtypes.
    strategy: str | None
    samples_per_step: float | None
    samples_from: Literal["loader", "model input", "argument"]
    shapes_vary: bool = False  # The model's input varies in more than its batch size.
    input_sizes: list[int] = field(default_factory=list)  # Each is one call's, in elements.
    tools: list[str] | None = None  # Of the tools that some edits need, these are installed.


@dataclass(frozen=True)
class CompilerEvent(Place):
    kind: Literal["graph_break", "recompile"]
    reason: str
    count: int = 1  # It caused this many compilations.
    ms: float | None = None  # They took this long.


@dataclass
class Compilation:
    ms: float
    events: list[CompilerEvent]


@dataclass
class OutputCheck:
    status: Literal["same", "different", "unknown"]
    reason: str
    error: float | None = None  # This is a relative error.


@dataclass
class SweepPoint:
    batch: int | None
    error: str | None = None
    latencies_ms: list[float] = field(default_factory=list)  # Only the last windows count.
    windows: int | None = None
    stable: bool | None = None
    peak_memory_bytes: int | None = None
    prepare_s: float | None = None
    outputs: OutputCheck | None = None


@dataclass
class SweepResult:
    """Holds a sweep so far. It is saved before each batch size, so a crash loses only that one."""

    environment: Environment | None = None
    points: list[SweepPoint] = field(default_factory=list)
    attempting: int | None = None
    ending: SweepEnding | None = None


@dataclass
class WindowsResult:
    count: int
    stable: bool
    steps: int  # This many of the last steps count.
    saturated: bool


@dataclass
class ProcessResult:
    rank: int = 0
    environment: Environment = field(default_factory=Environment)
    imported: list[str] = field(default_factory=list)
    configuration: list[str] = field(default_factory=list)  # It read these files of the project.
    line_steps: list[list[LineSample]] = field(default_factory=list)
    line_totals: list[LineTotal] = field(default_factory=list)
    actions: ActionTotals | None = None
    functions: FunctionTotals | None = None


@dataclass
class WholeRunResult(ProcessResult):
    """Describes a process from its start to its end, which counts as one step."""

    ms: float = 0.0


@dataclass
class ProbeResult(ProcessResult):
    """Holds what one training process measured."""

    node: str | None = None  # It is named only if the training spans several.
    step_source: str = ""
    finished: bool = False  # It is False if the script ended before the plan did.
    cannot_cut_epochs: bool = False  # The seal is not tight on this machine.
    startup_ms: float = 0.0  # This runs from the start of the process to the end of the first step.
    preloaded_ms: float = 0.0  # In a forked run, the fork server took this much of the start-up.
    core_numbers: list[int] = field(default_factory=list)  # The process may use these.
    libraries: list[Library] = field(default_factory=list)  # Later runs may have them preloaded.
    was_resumed: bool = False  # Its first steps were the check's, and are not timed.
    step_ms: list[float | None] = field(default_factory=list)  # An untimed step has None.
    # These later steps took their batches from across the epoch.
    spread_ms: list[float | None] = field(default_factory=list)
    like_the_timed_ms: list[float] = field(default_factory=list)  # A profile compares with these.
    # A loss is None if it is missing or not finite.
    losses: list[float | None] = field(default_factory=list)
    peak_memory_bytes: int | None = None
    reserved_memory_bytes: int | None = None
    total_memory_bytes: int | None = None
    # Other processes leave this much of the device's memory.
    available_memory_bytes: int | None = None
    memory_share: float | None = None  # The run itself needs this share of the device's memory.
    host_memory_share: float | None = None
    random_state: str | None = None  # This digest is taken after the first step.
    runs_ahead: bool = False  # At a pause, the host was a whole step ahead of the device.
    loader_workers: int = 0  # This is the most that one loader started, in a timed run.
    workers_persist: bool = False
    phase_ends: dict[str, int] = field(default_factory=dict)
    # Steps are sampled if the line timer slowed them too much.
    sampled_steps: list[list[LineSample]] = field(default_factory=list)
    diverged: bool = False  # It has losses, and none after the first is finite.
    cannot_trace: bool = False  # This build of torch has no Kineto.
    # These lines run too often for each hit to be marked.
    merged_lines: list[tuple[str, int]] = field(default_factory=list)
    trace: str | None = None
    trace_cut: bool = False  # The trace reached its size limit.
    observed: Observed | None = None
    facts: Facts | None = None
    compilation: Compilation | None = None
    container_growth: list[GrowingContainer] = field(default_factory=list)
    graph_links: list[GraphLink] = field(default_factory=list)
    # These are warm-up steps.
    early_line_steps: list[list[LineSample]] = field(default_factory=list)
    collections: list[Pause] = field(default_factory=list)
    late_compilations: list[Pause] = field(default_factory=list)  # These followed the first step.
    startup_work: list[Work] = field(default_factory=list)
    intervals: list[IntervalWork] = field(default_factory=list)
    unseen: list[Unseen] = field(default_factory=list)
    host_memory: HostMemory | None = None
    # Training spends this share of its own work waiting for a core that its workers hold.
    worker_contention: float = 0.0
    waits: list[Wait] = field(default_factory=list)
    thread_lines: list[LineTime] = field(default_factory=list)
    contention: float = 0.0  # Training loses this share of its own work to those threads.
    modes: list[SeenMode] = field(default_factory=list)
    padding: Padding | None = None
    peaks: Peaks | None = None
    tf32: list[Operation] = field(default_factory=list)  # These operations may use TF32.
    planned_steps: int | None = None
    epoch_ends: EpochEnds | None = None
    other_device_users: int = 0
    compiles: bool = False
    replays_graphs: bool = False
    modules: list[SeenModule] = field(default_factory=list)
    silenced_profilers: list[str] = field(default_factory=list)
    python_profiler: bool = False  # A profiler of the script's own ran in the clean timing.
    # They are read before and after clean timing.
    xla: tuple[XlaCounters, XlaCounters] | None = None
    xla_trace: str | None = None
    windows: WindowsResult | None = None
    evidence: Evidence | None = None
    shadowed: Shadowed | None = None
    lines_run: list[tuple[str, int]] = field(default_factory=list)  # These ran in any process.


@dataclass
class WorkerResult:
    """Holds the line times of one data loader worker."""

    rank: int
    batches: int
    lines: list[LineSample]
