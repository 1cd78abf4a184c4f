"""Where a step's time goes."""

from typing import Literal

from profine_ls.records.base import Location, Model, ScriptRecord
from profine_ls.records.probe import Environment


class StepTime(Model):
    median: float
    mean: float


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


class DeviceUse(Model):
    """Per step. Copies and fills count as kernels."""

    device_ms: float
    busy_ms: float  # less than device_ms if streams overlap
    idle_ms: float
    kernels: float


class ProfileRecord(ScriptRecord):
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
    traced_steps: int
    startup_ms: float | None = None
    peak_memory_bytes: int | None = None
    losses: list[float | None]
    granularity: Literal["line", "function"] = "line"
    device: DeviceUse | None
    phases_ms: dict[str, float]
    unattributed_share: float
    lines: list[LineCost]
    warnings: list[str] = []
