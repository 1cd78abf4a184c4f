"""What the server asks of the probe."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Union

from .place import Place
from .shadows import ShadowPlan
from .targets import Target

Detail = Literal["timing", "lines", "full"]
Cut = Literal["loader", "model"]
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


@dataclass(frozen=True)
class LoopLines(Place):
    """Locates a loop whose iterations are the steps."""

    body_start: int
    body_end: int


@dataclass(frozen=True)
class ProfilePlan:
    """Asks for a warm-up, clean timing, line timing and a trace. A count that is None adapts."""

    warmup: int | None = None
    timed: int | None = None
    line_timed: int | None = None
    trace_warmup: int = 1
    traced: int = 3
    traced_ranks: list[int] = field(default_factory=list)
    phase_budget_s: float = 20.0
    wait: int = 0  # This many steps pass before the warm-up.
    viewed: int | None = 0  # This many steps time actions, and as many count calls.
    observed: int = 0  # At most this many steps record facts for fixes, after all the others.
    options: list[str] = field(default_factory=list)  # The facts give a framework's values of them.
    nvtx: bool = False  # NVTX ranges replace the trace.
    xla_trace: bool = False
    target: Target | None = None  # It is stepped in place of the script.
    detail: Detail = "full"
    may_fork: bool = False  # It means the same as in TimingPlan.
    beyond_steps: bool = False  # This adds the start-up's lines, the run's length and rare work.
    # This adds what only a reader needs: later batches, transforms, peak rates and compiled lines.
    in_depth: bool = False

    @property
    def has_lines(self) -> bool:
        return self.detail != "timing"


@dataclass(frozen=True)
class StoppingRules:
    """Says when timing may stop. The metadata are the limits that the server validates."""

    window_size: int = field(default=25, metadata={"ge": 1, "le": 100_000})
    stabilization_windows: int = field(default=3, metadata={"ge": 1})
    # This is a percentage.
    stability: float = field(default=10, metadata={"gt": 0, "allow_inf_nan": False})
    min_trials: int = field(default=3, metadata={"ge": 1})
    max_trials: int = field(default=10, metadata={"ge": 1, "le": 1000})
    throughput_cutoff: float = field(default=0.05, metadata={"ge": 0, "allow_inf_nan": False})
    backoff_limit: int = field(default=2, metadata={"ge": 0})


@dataclass(frozen=True)
class WindowsPlan(ProfilePlan):
    """Asks for a warm-up, and then for a script's steps to be timed in windows."""

    rules: StoppingRules = field(default_factory=StoppingRules)
    batch_size: int | None = None  # This is the swept value, if its name says that it is one.
    earlier_throughputs: list[float] = field(default_factory=list)  # These show saturation.


@dataclass(frozen=True)
class SweepPlan:
    """Asks for a target to be timed in one runtime."""

    target: Target
    runtime: Runtime
    batch_sizes: list[int] | None  # With None, the size doubles until there is a reason to stop.
    max_batch_size: int
    warmup: int
    rtol: float | None
    rules: StoppingRules


@dataclass(frozen=True)
class WholeRunPlan:
    """Asks for the script to run to its own end."""

    profiler: Profiler | None


@dataclass(frozen=True)
class TimingPlan:
    """Asks for every step to be timed, with a wait for a turn after those in `pause_after`."""

    steps: int
    pause_after: list[int]
    settles: bool  # The step after a pause is not timed.
    perturbation: float = 0.0  # A control's weights move by this share of their size.
    reseed: int | None = None  # A control uses this seed from its second step on.
    may_fork: bool = False  # It may start as a fork of a process that has imported the libraries.
    turns_s: float | None = None  # After this long in turns, all runs stop at the same pause.
    spread_steps: int = 0  # This many more take batches from across the epoch, where that can be.


def spread_steps_for(step_ms: float) -> int:
    """Return how many steps it takes to tell whether an epoch's later steps are like its first."""
    return max(6, min(16, int(4000 / max(step_ms, 1))))


SHORT_EPOCH_STEPS = 3
# A run that starts faster than this is not kept, since a fresh one is cheap and measures more.
SLOW_START_S = 4.0


@dataclass(frozen=True)
class EvidencePlan:
    """Asks for a record of what the first steps compute, with dropout made deterministic."""

    steps: int
    epoch_steps: int | None = None  # A loader's epoch is cut to this many steps.
    # After a slow start, epochs are made longer if the script would otherwise end too soon.
    fits_epochs: bool = False
    cuts_before_training: bool = False  # An epoch before the first step is cut too.
    cuts_evaluation: bool = True
    # With "seeded", a batch's random numbers do not depend on the process that loads it.
    loading: Literal["as_written", "seeded", "without_workers"] = "as_written"
    # "float32" widens 16-bit types and switches off TF32. Only "as_written" compiles.
    arithmetic: Literal["as_written", "float32", "float64"] = "as_written"
    perturbation: float = 0.0  # A control's weights move by this share of their size.
    rate_scale: float = 1.0  # This multiplies every optimizer's learning rate.
    gradient_scale: float = 1.0  # This multiplies every gradient, to make a clipping limit act.
    gelu: Literal["none", "tanh"] | None = None  # In float64, every call uses this approximation.
    max_memory_bytes: int | None = None
    on_gpu: bool = False  # If so, that limit applies to the GPU's memory.
    records_updates: bool = True  # A long run leaves them out.
    seconds: float | None = None  # No further step begins this long after the first.
    is_disturbed: bool = False  # The times and memory figures that it prints then change.
    cut: Cut | None = None  # This says where each batch is cut to a few samples.
    has_one_generator: bool = False  # The host's random numbers come from the GPU's generator.
    counts_stream: bool = False  # At its end, it takes a whole pass over the loader.
    observes_last_step: bool = False  # It records each module's input and output there.

    @property
    def is_as_written(self) -> bool:
        """Return whether the script runs unaltered up to its first step."""
        return self == EvidencePlan(self.steps, self.epoch_steps, self.fits_epochs)

    @property
    def notes_lines(self) -> bool:
        return not self.observes_last_step and (
            self.arithmetic == "as_written" or not self.records_updates
        )


Plan = Union[ProfilePlan, SweepPlan, WholeRunPlan, TimingPlan, EvidencePlan, ShadowPlan]
# This stands for the project's folder in a job for another machine.
PROJECT_MARK = "<the project's folder>"
SHARED = "PROFINE_SHARED"  # On a rented machine, this variable names where shared folders are kept.


@dataclass(frozen=True)
class RunSpec:
    name: str
    files: str  # This is the name of a file set.
    plan: Plan
    compile_cache: str | None = None  # This names a cache that starts empty, in place of the usual.
    arguments: list[str] | None = None  # These replace the job's.
    absent: list[str] = field(default_factory=list)  # It must not see these files of the project.
    is_altered: bool = False  # Its code is unproven, or it runs under conditions of Profine's.
    resumes: str | None = None  # This is the address of a kept run, which gets the plan.

    @property
    def can_be_forked(self) -> bool:
        is_untimed = isinstance(self.plan, (EvidencePlan, ShadowPlan))
        return is_untimed or getattr(self.plan, "may_fork", False)


@dataclass(frozen=True)
class Library:
    module: str
    is_direct: bool  # The project's own code names it in an import.


@dataclass(frozen=True)
class Job:
    """Holds runs that start together, each in a fresh mirror. Paused runs take turns."""

    id: str
    runs: list[RunSpec]
    script: str
    module: str | None  # This is the script's name for `python -m`, if it is run that way.
    loop: LoopLines | None
    cwd: str  # Like the script, it is relative to the project root.
    arguments: list[str]
    env: dict[str, str]
    shared_folders: list[str]
    seed: int | None
    timeout_s: float  # Each run gets this long.
    forks_follow: bool = False  # The fork server can then import torch while this job does.
    allow_hosts: list[str] = field(default_factory=list)
    allow_writes: list[str] = field(default_factory=list)
    read_in_place: list[str] = field(default_factory=list)
    keeps_runs: bool = False  # A run that was slow to start then waits for a further plan.
    releases: list[str] = field(default_factory=list)  # These kept runs are ended first.
    libraries: list[Library] = field(default_factory=list)  # The fork server may import these.

    def address_of(self, run: str) -> str:
        """Return where a run's folder is, among those of all jobs."""
        return f"{self.id}/{[spec.name for spec in self.runs].index(run)}"


@dataclass(frozen=True)
class Machine:
    """Describes where a job runs. Only that machine's own side fills this in."""

    project: str
    command: list[str]  # This stands for `python`.
    scratch: str  # It holds the folders `probe`, `sets` and `caches`.
    lease: str | None = None  # On a rented machine, this file goes when the client does.
    keeps_files: bool = False
    node_scratch: str | None = None  # On several nodes, each has its own temporary files here.
    fork_server: int | None = None  # This is the descriptor of a socket to it.
    fork_server_pid: int | None = None  # It is set if the server may be importing beside this job.


@dataclass(frozen=True)
class ForkRequest:
    cwd: str
    env: dict[str, str]  # This run adds these to the fork server's own.
    arguments: list[str]  # These follow `python`.
    libraries: list[Library]


@dataclass(frozen=True)
class RunConfig:
    """Holds what each process of a run reads when it starts."""

    job: Job
    plan: Plan
    project: str
    overlay: str
    writable: list[str]
    shared: list[str]  # These are writable until the seal closes.
    new_shared: list[str]  # These do not exist yet.
    is_altered: bool
    is_disposable: bool  # The machine is rented, and its files are copies or read-only.
