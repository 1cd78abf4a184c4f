"""Where a step's time and memory go."""

from collections.abc import Sequence
from typing import Literal

from profine_ls.probe.wire.facts import Facts
from profine_ls.probe.wire.jobs import Detail
from profine_ls.probe.wire.results import Compilation, Environment, Observed
from profine_ls.probe.wire.targets import BuiltTarget
from profine_ls.probe.wire.training import ModeName, WorkKind
from profine_ls.records.base import Location, Model, ScriptRecord

# "host" is Python and dispatch on a CPU; beside a GPU, the same time is "launch".
Bound = Literal[
    "input",
    "launch",
    "synchronization",
    "compute",
    "memory_bandwidth",
    "communication",
    "host",
    "mode",
]
Precision = Literal["fp32", "tf32", "half"]

MIN_HOT_SHARE, _MAX_HOT_LINES = 0.01, 10


class StepTime(Model):
    median: float
    mean: float


class OperatorCost(Model):
    name: str
    shapes: str
    ms: float  # its part of the line's cost
    calls: float


class Part(Model):
    """A phase, a module or a data transform. Its parts, if it has any, add up to it."""

    name: str
    ms: float
    backward_ms: float = 0.0  # of that
    parts: list["Part"] = []


class LineCost(Location):
    """Times are milliseconds per step."""

    share: float
    cost_ms: float  # the share as time
    host_ms: float  # with the line's backward work, without waiting
    device_ms: float | None
    backward_ms: float | None
    idle_ms: float | None = None  # the device sat idle while the host ran this line
    wait_ms: float | None = None  # the host waited for a busy device
    kernels: float | None = None
    worker_ms: float | None = None  # per batch, inside a data loader worker
    bounds_ms: dict[Bound, float] = {}  # the cost, by what limits it
    operators: list[OperatorCost] = []
    allocated_bytes: int | None = None
    saved_bytes: int | None = None  # allocated in the forward pass and still held at backward
    runs_in_helper: bool = False  # a thread or a pool that training waits for
    fused_ms: float | None = None  # its part of compiled kernels that other lines share
    flops: float | None = None  # an estimate from shapes, like the next
    moved_bytes: float | None = None
    precision: Precision | None = None  # Most of its arithmetic is done in this.
    parts: list[Part] = []  # of a costly line that calls into a library


def hot_lines(costs: Sequence[LineCost]) -> list[LineCost]:
    """Cut a list, which has the costliest line first, where every front end cuts it."""
    return [cost for cost in costs[:_MAX_HOT_LINES] if cost.share >= MIN_HOT_SHARE]


class DeviceUse(Model):
    """Per step. Copies and fills count as kernels."""

    device_ms: float
    busy_ms: float  # less than device_ms if streams overlap
    idle_ms: float
    kernels: float


class Arithmetic(Model):
    """Estimated from the shapes of matrix products, convolutions and attention."""

    flops_per_step: float
    flops_per_second: float
    precision: Precision
    peak_flops_per_second: float | None


class MeasuredPeaks(Model):
    """What a large matrix product, in the step's precision, and a large copy reach."""

    flops_per_second: float
    bytes_per_second: float
    by_precision: dict[Precision, float] = {}  # The rate of products in each that was measured.

    def flops_in(self, precision: Precision | None) -> float:
        return self.by_precision.get(precision or "fp32", self.flops_per_second)


class Communication(Model):
    total_ms: float
    exposed_ms: float  # not overlapped with computation


class Growth(Location):
    """Memory that this line allocates on every step, and that is not freed."""

    bytes_per_step: int
    kept_at: Location | None = None


class Breakdown(Model):
    """What a trace tells about the step."""

    granularity: Literal["line", "function", "step"]  # "step": only its time was measured
    traced_steps: int
    device: DeviceUse | None
    phases_ms: dict[str, float]
    categories_ms: dict[str, float]
    category_bounds: dict[str, Bound]
    arithmetic: Arithmetic | None
    communication: Communication | None
    growth: list[Growth]
    unattributed_share: float
    lines: list[LineCost]
    parts: list[Part] = []


class MemoryUse(Model):
    """Of the GPU; on a CPU, the training process against the machine."""

    peak_bytes: int
    reserved_bytes: int | None
    total_bytes: int | None
    headroom_bytes: int | None
    steps_until_full: int | None = None  # if it goes on growing as it did


class PeriodicWork(Location):
    ms: float  # each time, with what it calls
    every: float | None  # steps; None if it was seen once
    kind: WorkKind = "other"
    every_epochs: float | None = None  # for work between epochs, which is in no line's cost
    share: float | None = None  # of the training's time
    affordable_every: int | None = None  # the steps between that would make it 5%, if it is more


class TrainingTime(Model):
    """Where the time of the whole training goes. An estimate, from a few steps and short epochs."""

    steps: int
    is_whole: bool  # False if the training's length is unknown, so that this is one epoch
    steps_per_epoch: float | None
    parts_ms: dict[str, float]  # "start-up", "steps", and the kinds of work between epochs


class Slowdown(Location):
    """A line that takes longer as training goes on."""

    first_step: int
    first_ms: float
    last_step: int
    last_ms: float


class Mode(Model):
    name: ModeName
    switch: Location | None
    ms: float | None  # a step; None if it was not measured
    share: float | None
    setting: Location | None = None  # the key of a configuration file that turns it on


class PaddingUse(Location):
    """At the line that passes the batch to a module."""

    share: float
    share_at_longest: float  # if each batch ended with its longest row
    batches: int


class SlowStep(Model):
    step: int
    extra_ms: float


class RankSummary(Model):
    rank: int
    step_ms: StepTime
    communication: Communication | None  # as traced; None if the rank was not
    straggler: bool | None  # the others wait for it


class Stretch(Model):
    start_ms: float
    ms: float
    phase: str
    line: Location | None


class Chronology(Model):
    """One traced step, sampled for drawing. Its host times include the profiler's own."""

    ms: float
    host: list[Stretch]
    device: list[Stretch] | None
    memory: list[tuple[float, int]]  # milliseconds, and bytes over the step's least


class XlaUse(Model):
    compilations: int  # to the end of the timed steps
    compile_ms: float
    timed_compilations: int
    fallbacks: dict[str, float]  # operators that ran on the host, per timed step


class ProfileRecord(Breakdown, ScriptRecord):
    run_id: str
    arguments: list[str] = []
    hardware: str | None
    environment: Environment
    step_source: str
    step_ms: StepTime
    # "traced": taken under the profiler, which makes the host slower than it really is.
    step_timing: Literal["clean", "traced"]
    warmup_steps: int | None
    timed_steps: int
    losses: list[float | None]
    startup_ms: float | None = None  # to the end of the first step
    compilation: Compilation | None = None
    periodic: list[PeriodicWork] = []
    slow_steps: list[SlowStep] = []  # left out of the lines' costs
    memory: MemoryUse | None = None
    samples_per_second: float | None = None
    dollars_per_1000_steps: float | None = None  # an estimate
    spent_dollars: float | None = None  # on rented hardware; an estimate
    ranks: list[RankSummary] = []
    observed: Observed | None = None
    facts: Facts | None = None
    steps_ms: list[float] = []  # each timed step
    chronology: Chronology | None = None
    warnings: list[str] = []
    rank: int = 0  # whose costs these are
    detail: Detail = "full"
    whole_run: bool = False  # the one step is the script from its start to its end
    xla: XlaUse | None = None
    target: BuiltTarget | None = None
    training: TrainingTime | None = None
    slowdowns: list[Slowdown] = []
    modes: list[Mode] = []
    padding: PaddingUse | None = None
    peaks: MeasuredPeaks | None = None

    @property
    def shows_bounds(self) -> bool:
        """Whether it tells what limits the step. On a GPU, that takes the kernels in the trace."""
        lacks_kernels = self.environment.device == "cuda" and self.device is None
        return bool(self.traced_steps) and not lacks_kernels


class ModuleProfile(ProfileRecord):
    """Of a target, whose file is the `script`. It is kept apart from the scripts' profiles."""
