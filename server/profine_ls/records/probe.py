"""The probe's file formats, as the server writes and reads them."""

import re
from typing import Literal

from pydantic import ConfigDict, Field

from profine_ls.records.base import Location, Model
from profine_ls.records.facts import Facts
from profine_ls.records.targets import SeenModule, Target

Detail = Literal["timing", "lines", "full"]
Profiler = Literal["lines", "actions", "functions"]
Runtime = Literal[
    "eager",
    "autocast",
    "autocast-fp16",
    "compile",
    "compile-reduce-overhead",
    "compile-max-autotune",
    "compile-max-autotune-no-cudagraphs",
    "torchscript",
    "torchscript-script",
    "export",
    "onnx",
    "tensorrt",
]
SweepEnding = Literal["given", "saturated", "memory", "time", "limit", "short", "failed"]


class NamedLoop(Location):
    """A loop whose iterations are the steps."""

    body_start: int
    body_end: int


class _Phases(Model):
    """A count that is None adapts to the script."""

    warmup: int | None
    timed: int | None
    line_timed: int | None = None
    trace_warmup: int = 1
    traced: int = 3
    traced_ranks: list[int]
    phase_budget_s: float
    wait: int = 0  # steps before the warm-up
    viewed: int | None = 0  # steps for timing actions, and as many for counting calls
    observed: int = 0  # the most steps in which to record facts for fixes, after all the others
    nvtx: bool = False  # in place of the trace
    xla_port: int | None = None
    target: Target | None = None  # stepped in place of the script


class ProfilePlan(_Phases):
    """Warm up, time cleanly, time lines, then trace."""

    mode: Literal["profile"] = "profile"
    detail: Detail = "full"


class StoppingRules(Model):
    model_config = ConfigDict(allow_inf_nan=False)

    window_size: int = Field(25, ge=1, le=100_000)
    stabilization_windows: int = Field(3, ge=1)
    stability: float = Field(10, gt=0)  # percent
    min_trials: int = Field(3, ge=1)
    max_trials: int = Field(10, ge=1, le=1000)
    throughput_cutoff: float = Field(0.05, ge=0)
    backoff_limit: int = Field(2, ge=0)


class WindowsPlan(_Phases):
    """Warm up, then time a script's steps in windows."""

    mode: Literal["windows"] = "windows"
    detail: Literal["timing"] = "timing"
    rules: StoppingRules
    batch_size: int | None  # the swept value, if its name says that it is one
    earlier_throughputs: list[float]  # of the sweep's runs so far, to judge saturation by


class SweepPlan(Model):
    """Time a target in one runtime."""

    mode: Literal["sweep"] = "sweep"
    target: Target
    runtime: Runtime
    batch_sizes: list[int] | None  # None: double until there is a reason to stop
    max_batch_size: int
    warmup: int
    rtol: float | None
    rules: StoppingRules


class WholeRunPlan(Model):
    """Let the script end by itself."""

    mode: Literal["whole"] = "whole"
    profiler: Profiler | None


class TimingPlan(Model):
    """Time every step, and wait for a turn after each step in `pause_after`."""

    mode: Literal["timing"] = "timing"
    steps: int
    pause_after: list[int]
    settles: bool  # the step after a pause is not timed
    perturbation: float = 0.0  # of a control's weights, relative to their size
    reseed: int | None = None  # a control's seed from its second step on


class EvidencePlan(Model):
    """Record what the first steps compute, with dropout neutralized."""

    mode: Literal["evidence"] = "evidence"
    steps: int
    without_workers: bool = False
    # "float32" switches off autocast and TF32. Only "as_written" compiles.
    arithmetic: Literal["as_written", "float32", "float64"] = "as_written"
    perturbation: float = 0.0  # of a control's weights, relative to their size
    rate_scale: float = 1.0  # of every optimizer's learning rate
    gelu: Literal["none", "tanh"] | None = None  # in float64, the approximation for every call


Plan = ProfilePlan | WindowsPlan | SweepPlan | WholeRunPlan | TimingPlan | EvidencePlan


def release_of(version: str) -> tuple[int, ...]:
    """The major and minor number, also of a nightly or a vendor's build."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


class Environment(Model):
    python: str | None = None
    torch: str | None = None
    device: str  # torch's device type
    device_name: str | None = None
    threads: int | None = None
    compute_capability: float | None = None


class LineSample(Model):
    """Host time on one line while only the line timer was attached."""

    file: str
    line: int
    ms: float
    callee_ms: float = 0.0  # in the user's own functions, called from the line
    caller: tuple[str, int] | None = None
    hits: float
    calls: float  # Python calls made from the line, each of which the timer slows


class LineTotal(Location):
    """Over all the steps that the line timer saw."""

    function: str
    hits: int
    ms: float  # with what the line calls


class ActionTotal(Model):
    kind: Literal["hook", "range"]
    name: str
    count: int
    total_ms: float


class CallTotal(Model):
    calls: int
    recursive_calls: int
    own_ms: float
    cumulative_ms: float


class FunctionTotal(Location, CallTotal):
    origin: Literal["project", "library", "builtin", "probe"]
    name: str
    callees: dict[int, CallTotal]  # by their position among the rows


class Period(Model):
    """The part of a run that one profiler saw."""

    steps: int | None  # None for the whole run
    ms: float


class ActionTotals(Period):
    rows: list[ActionTotal]


class FunctionTotals(Period):
    rows: list[FunctionTotal]


class XlaCounters(Model):
    compilations: int
    compile_ms: float
    fallbacks: dict[str, int]  # operators that ran on the host


class TensorSketch(Model):
    """A random projection that preserves distances between tensors."""

    size: int
    rank: int
    values: list[float | None]  # None where not finite


class UpdateEvidence(Model):
    """One call of an optimizer, by parameter name."""

    gradients: dict[str, TensorSketch]
    changes: dict[str, TensorSketch]
    settings: dict[str, dict[str, str]]


class Evidence(Model):
    initial: dict[str, TensorSketch]
    steps: list[list[UpdateEvidence]]
    # Elements that dropout was asked to act on, by probability.
    training_dropout: dict[str, int]
    evaluation_dropout: dict[str, int] | None  # None if the model could not be evaluated
    checkpoint: dict[str, str]  # key: shape and dtype
    precisions: list[str] = []  # narrower than float32, that the script asked for
    gelu_calls: dict[str, int] = {}  # by approximation; counted only in float64
    draws_depend_on_format: bool = False  # it drew into a 16-bit or non-contiguous tensor
    samples: int = 0  # the first dimension of the model's inputs, summed over the first step
    planned_steps: int | None = None  # of the whole training
    loader_workers: int = 0
    batches: list[str] = []  # a digest of each that a loader delivered

    @property
    def repeated_batches(self) -> int:
        return len(self.batches) - len(set(self.batches))


class ObservedModel(Model):
    name: str
    parameters: int
    dtypes: list[str]


class ObservedLoader(Model):
    dataset: str
    batch_size: int | None
    workers: int
    pin_memory: bool


class Observed(Model):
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


class CompilerEvent(Location):
    kind: Literal["graph_break", "recompile"]
    reason: str


class Compilation(Model):
    ms: float
    events: list[CompilerEvent]


class OutputCheck(Model):
    status: Literal["same", "different", "unknown"]
    reason: str
    error: float | None = None  # relative


class SweepPoint(Model):
    batch: int | None
    error: str | None = None
    latencies_ms: list[float] = []  # of the windows that count
    windows: int | None = None
    stable: bool | None = None
    peak_memory_bytes: int | None = None
    prepare_s: float | None = None
    outputs: OutputCheck | None = None


class SweepResult(Model):
    """Saved before each batch size, so that a crash loses only that one."""

    environment: Environment | None = None
    points: list[SweepPoint] = []
    attempting: int | None = None
    ending: SweepEnding | None = None


class WindowsResult(Model):
    count: int
    stable: bool
    steps: int  # the last ones, which count
    saturated: bool


class ProcessResult(Model):
    rank: int
    environment: Environment
    imported: list[str]
    line_steps: list[list[LineSample]] = []
    line_totals: list[LineTotal] = []
    actions: ActionTotals | None = None
    functions: FunctionTotals | None = None


class WholeRunResult(ProcessResult):
    """A process from its start to its end, which counts as one step."""

    ms: float


class ProbeResult(ProcessResult):
    """What one training process measured."""

    step_source: str
    finished: bool  # False if the script ended before the plan did
    startup_ms: float  # from the start of the process to the end of the first step
    step_ms: list[float | None]  # by step; None for the first and for settling ones
    losses: list[float | None]  # None where missing or not finite
    peak_memory_bytes: int | None
    reserved_memory_bytes: int | None = None
    total_memory_bytes: int | None = None
    memory_share: float | None  # of the device's memory
    random_state: str | None = None  # a digest, taken after the first step
    loader_workers: int = 0  # the most that one loader started, in a timed run
    phase_ends: dict[str, int] = {}
    sampled_steps: list[list[LineSample]] = []  # only for a step that is dense with Python
    merged_lines: list[tuple[str, int]] = []  # too hot for a trace range on each hit
    trace: str | None = None
    trace_cut: bool = False  # the trace reached its size limit
    observed: Observed | None = None
    facts: Facts | None = None
    compilation: Compilation | None = None
    growing_containers: list[str] = []  # names of the script's that gain tensors every step
    other_device_users: int = 0
    compiles: bool = False
    replays_graphs: bool = False
    modules: list[SeenModule] = []
    silenced_profilers: list[str] = []
    python_profiler: bool = False  # one of the script's own ran in the clean timing
    xla: tuple[XlaCounters, XlaCounters] | None = None  # before and after the clean timing
    xla_trace: str | None = None
    windows: WindowsResult | None = None
    evidence: Evidence | None = None
    lines_run: list[tuple[str, int]] = []  # in any process of a run for evidence


class WorkerResult(Model):
    """Line times in one data loader worker."""

    rank: int
    batches: int
    lines: list[LineSample]
