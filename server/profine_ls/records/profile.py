"""Where a step's time and memory go."""

from collections.abc import Sequence
from typing import Literal

from profine_ls.probe.wire.facts import Facts
from profine_ls.probe.wire.jobs import Detail
from profine_ls.probe.wire.results import Compilation, Environment, Observed
from profine_ls.probe.wire.targets import BuiltTarget
from profine_ls.probe.wire.training import ModeName, UnseenKind, WorkKind
from profine_ls.records.base import Location, Model, ScriptRecord
from profine_ls.source.text import FileLine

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

MIN_HOT_SHARE, MAX_HOT_LINES = 0.01, 10
# Code outside the steps is worth an edit from this share of the run on. Less could not be proven.
MIN_OUTSIDE_SHARE = 0.1
START_UP, STEPS = "start-up", "steps"


class StepTime(Model):
    median: float
    mean: float


class OperatorCost(Model):
    name: str
    shapes: str
    ms: float  # This is its part of the line's cost.
    calls: float


class Part(Model):
    """A part is a phase, a module or a data transform. Its own parts, if any, add up to it."""

    name: str
    ms: float
    backward_ms: float = 0.0  # This is included in `ms`.
    parts: list["Part"] = []


class LineCost(Location):
    """This is what one line costs. Times are in milliseconds per step."""

    share: float
    cost_ms: float  # This is the share, as a time.
    host_ms: float  # This includes the line's backward work, but not waiting.
    device_ms: float | None
    backward_ms: float | None
    idle_ms: float | None = None  # The device sat idle this long while the host ran the line.
    wait_ms: float | None = None  # The host waited this long for a busy device.
    kernels: float | None = None
    worker_ms: float | None = None  # This is the time per batch inside a DataLoader worker.
    bounds_ms: dict[Bound, float] = {}  # This splits the cost by what limits it.
    operators: list[OperatorCost] = []
    allocated_bytes: int | None = None
    saved_bytes: int | None = None  # These are allocated in forward and still held at backward.
    runs_in_helper: bool = False  # It runs in a thread or a pool that training waits for.
    fused_ms: float | None = None  # This is its part of compiled kernels that other lines share.
    flops: float | None = None  # This and `moved_bytes` are estimated from shapes.
    moved_bytes: float | None = None
    precision: Precision | None = None  # Most of its arithmetic is done in this.
    parts: list[Part] = []  # Only a costly line that calls into a library has parts.


def hot_lines(costs: Sequence[LineCost]) -> list[LineCost]:
    """Return the step's noticeable lines, from a list that has the costliest first."""
    return [cost for cost in costs[:MAX_HOT_LINES] if cost.share >= MIN_HOT_SHARE]


class DeviceUse(Model):
    """These figures are per step. Copies and fills count as kernels."""

    device_ms: float
    busy_ms: float  # This is less than `device_ms` if streams overlap.
    idle_ms: float
    kernels: float


class Arithmetic(Model):
    """These are estimates from the shapes of matrix products, convolutions and attention."""

    flops_per_step: float
    flops_per_second: float
    precision: Precision
    peak_flops_per_second: float | None


class MeasuredPeaks(Model):
    """A large matrix product in the step's precision, and a large copy, reach these rates."""

    flops_per_second: float
    bytes_per_second: float
    by_precision: dict[Precision, float] = {}  # These are the FLOP/s in each measured precision.

    def flops_in(self, precision: Precision | None) -> float:
        return self.by_precision.get(precision or "fp32", self.flops_per_second)


class Communication(Model):
    total_ms: float
    exposed_ms: float  # This part is not overlapped with computation.


class Growth(Location):
    """This line allocates memory on every step that is not freed."""

    bytes_per_step: int
    kept_at: Location | None = None
    kept_in: str | None = None  # This names the holder, if the script's text does not show it.


class HostGrowth(Model):
    """Host memory grows by this much, other than through the tensors that `Growth` lists."""

    place: Location | None
    bytes: int
    per: Literal["step", "epoch"]
    cause: Literal["kept", "copied_by_workers", "kept_by_workers"]
    holder: str | None
    limit_bytes: int | None  # Copying stops at about this much.


class HostMemory(Model):
    """This counts all the processes of the run, and a page that several share only once."""

    used_bytes: int
    total_bytes: int | None
    growth: list[HostGrowth] = []


class Breakdown(Model):
    """A breakdown holds what a trace tells about the step."""

    granularity: Literal["line", "function", "step"]  # With "step", only its time was measured.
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
    """This describes the GPU's memory or, on a CPU, the process's use of the machine's."""

    peak_bytes: int
    reserved_bytes: int | None
    total_bytes: int | None
    headroom_bytes: int | None
    steps_until_full: int | None = None  # This assumes that memory keeps growing as it did.


class PeriodicWork(Location):
    ms: float  # This is the time of one occurrence, with what it calls.
    every: float | None  # This counts steps, and is None if the work was seen once.
    kind: WorkKind = "other"
    every_epochs: float | None = None  # Work between epochs has this.
    is_apart: bool = False  # It was timed by itself, and is in no line's cost in the step.
    share: float | None = None  # This is a share of the training's time.
    affordable_every: int | None = None  # If it costs over 5%, this many steps apart would cost 5%.


class Work(Location):
    """A line took this long outside the steps."""

    kind: WorkKind
    ms: float


class Unseen(Location):
    """The measured steps say nothing about this part of the run."""

    kind: UnseenKind


class RunLine(Location):
    """This is what one line takes of the whole run."""

    share: float
    parts_ms: dict[str, float]  # The keys are those of the training's parts.

    @property
    def outside_ms(self) -> float:
        """Return its time outside the steps, apart from compiling, which no edit of it shortens."""
        return sum(ms for part, ms in self.parts_ms.items() if part not in (STEPS, "compiling"))

    @property
    def outside_share(self) -> float:
        return self.share * self.outside_ms / (sum(self.parts_ms.values()) or 1.0)


class TrainingTime(Model):
    """This estimates where the whole training's time goes, from a few steps and short epochs."""

    steps: int
    is_whole: bool  # If the length is unknown, this is False, and one epoch or period is described.
    steps_per_epoch: float | None
    parts_ms: dict[str, float]  # The keys are "start-up", "steps" and the work between epochs.
    epoch_factor: float = 1.0  # Steps from across the epoch took this much longer than the timed.
    lines: list[RunLine] = []  # The costliest comes first. Importing libraries is on no line.
    is_measured: bool = False  # The run was watched, so this is no estimate.

    @property
    def ms(self) -> float:
        return sum(self.parts_ms.values())


class Slowdown(Location):
    """This line takes longer as training goes on."""

    first_step: int
    first_ms: float
    last_step: int
    last_ms: float


class Unevenness(Model):
    """The mean step is well above the median, and no periodic work explains it."""

    place: Location | None  # This line's time varies most. None means that no line stood out.
    grows_slower: bool = False  # The later steps were the slow ones.


class Mode(Model):
    name: ModeName
    switch: Location | None
    ms: float | None  # This is per step, and None if it was not measured.
    share: float | None
    setting: Location | None = None  # This key of a configuration file turns it on.


class PaddingUse(Location):
    """Padding is reported at the line that passes the batch to a module."""

    share: float
    share_at_longest: float  # This would be the share if each batch ended with its longest row.
    batches: int


class SlowStep(Model):
    step: int
    extra_ms: float


class RankSummary(Model):
    rank: int
    step_ms: StepTime
    communication: Communication | None  # This is None if the rank was not traced.
    straggler: bool | None  # The other ranks wait for a straggler.
    node: str | None = None  # It is named only if the training spans several.
    slow_line: Location | None = None  # A straggler spends the most extra time on this line.
    slow_line_ms: float | None = None  # The line takes this much longer than on the other ranks.


class Stretch(Model):
    start_ms: float
    ms: float
    phase: str
    line: Location | None


class Chronology(Model):
    """This is one traced step, sampled for drawing. Host times include the profiler's overhead."""

    ms: float
    host: list[Stretch]
    device: list[Stretch] | None
    memory: list[tuple[float, int]]  # Each has milliseconds, and bytes over the step's minimum.


class XlaUse(Model):
    compilations: int  # These are counted up to the end of the timed steps.
    compile_ms: float
    timed_compilations: int
    fallbacks: dict[str, float]  # These operators ran on the host this often per timed step.


class ProfileRecord(Breakdown, ScriptRecord):
    run_id: str
    arguments: list[str] = []
    hardware: str | None
    environment: Environment
    step_source: str
    step_ms: StepTime
    # A "traced" time was taken under the profiler, which makes the host slower than it really is.
    step_timing: Literal["clean", "traced"]
    warmup_steps: int | None
    timed_steps: int
    losses: list[float | None]
    startup_ms: float | None = None  # This lasts until the end of the first step.
    compilation: Compilation | None = None
    periodic: list[PeriodicWork] = []
    slow_steps: list[SlowStep] = []  # These are left out of the lines' costs.
    memory: MemoryUse | None = None
    samples_per_second: float | None = None
    dollars_per_1000_steps: float | None = None  # This is an estimate.
    spent_dollars: float | None = None  # This estimates the cost of rented hardware.
    ranks: list[RankSummary] = []
    observed: Observed | None = None
    facts: Facts | None = None
    steps_ms: list[float] = []  # There is one for each timed step.
    chronology: Chronology | None = None
    warnings: list[str] = []
    rank: int = 0  # The costs are those of this rank.
    detail: Detail = "full"
    whole_run: bool = False  # The one step is the script from its start to its end.
    xla: XlaUse | None = None
    target: BuiltTarget | None = None
    training: TrainingTime | None = None
    slowdowns: list[Slowdown] = []
    modes: list[Mode] = []
    padding: PaddingUse | None = None
    peaks: MeasuredPeaks | None = None
    startup: list[Work] = []  # This divides the start-up, without the imports of libraries.
    unseen: list[Unseen] = []
    not_estimated: str | None = None  # This says why the whole run has no figure.
    unevenness: Unevenness | None = None
    host_memory: HostMemory | None = None

    @property
    def run_shares(self) -> dict[FileLine, float]:
        """Return each line's share of the whole run, or else of an epoch or of the step."""
        lines = self.training.lines if self.training and self.training.lines else self.lines
        return {line.key: line.share for line in lines}

    @property
    def outside_lines(self) -> list[RunLine]:
        """Return the lines that take time in the start-up or between the steps."""
        return [line for line in self.training.lines if line.outside_ms] if self.training else []

    @property
    def whole(self) -> Literal["run", "training", "epoch", "step"]:
        """Return what `run_shares` are shares of."""
        if not (self.training and self.training.lines):
            return "run" if self.whole_run else "step"
        if not self.training.is_whole:
            return "epoch" if self.training.steps_per_epoch else "training"
        return "training" if any(u.kind == "another_training" for u in self.unseen) else "run"

    @property
    def share_of_the_steps(self) -> float:
        """Return the part of the `whole` that the step's lines take, with their recurring work."""
        if not (self.training and self.training.lines):
            return 1.0
        return sum(line.parts_ms.get(STEPS, 0.0) for line in self.training.lines) / self.training.ms

    @property
    def shows_bounds(self) -> bool:
        """Return whether it tells what limits the step, which on a GPU needs traced kernels."""
        lacks_kernels = self.environment.device == "cuda" and self.device is None
        return bool(self.traced_steps) and not lacks_kernels


class ModuleProfile(ProfileRecord):
    """This profiles a target, whose file is `script`. It is stored apart from scripts' profiles."""
