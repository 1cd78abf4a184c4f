"""The probe's file formats, as the server writes and reads them."""

from typing import Literal

from profine_ls.records.base import Model


class ProfilePlan(Model):
    """Warm up, time cleanly, time lines, then trace. A count that is None adapts to the script."""

    mode: Literal["profile"] = "profile"
    warmup: int | None
    timed: int | None
    line_timed: int | None = None
    trace_warmup: int = 1
    traced: int = 3
    phase_budget_s: float


class TimingPlan(Model):
    """Time every step, and wait for a turn after each step in `pause_after`."""

    mode: Literal["timing"] = "timing"
    steps: int
    pause_after: list[int]
    settles: bool  # the step after a pause is not timed


class EvidencePlan(Model):
    """Record what the first steps compute, with dropout neutralized."""

    mode: Literal["evidence"] = "evidence"
    steps: int


Plan = ProfilePlan | TimingPlan | EvidencePlan


class Environment(Model):
    python: str | None = None
    torch: str | None = None
    device: str  # torch's device type
    device_name: str | None = None
    threads: int | None = None


class LineSample(Model):
    """Host time on one line while only the line timer was attached."""

    file: str
    line: int
    ms: float
    hits: float
    calls: float  # Python calls made from the line, each of which the timer slows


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
    low_precision: bool


class ProbeResult(Model):
    """What one training process measured."""

    rank: int
    environment: Environment
    step_source: str
    finished: bool  # False if the script ended before the plan did
    startup_ms: float  # from the start of the process to the end of the first step
    step_ms: list[float | None]  # by step; None for the first and for settling ones
    losses: list[float | None]  # None where missing or not finite
    imported: list[str]
    peak_memory_bytes: int | None
    memory_share: float | None  # of the device's memory
    random_state: str | None = None  # a digest, taken after the first step
    phase_ends: dict[str, int] = {}
    line_steps: list[list[LineSample]] = []
    merged_lines: list[tuple[str, int]] = []  # too hot for a trace range on each hit
    trace: str | None = None
    evidence: Evidence | None = None


class WorkerResult(Model):
    """Line times in one data loader worker."""

    batches: int
    lines: list[LineSample]
