"""What a profile learns about the training beyond the time of a step's lines."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .place import Place

WorkKind = Literal[
    "evaluation",
    "saving",
    "loading",
    "garbage_collection",
    "imports",
    "compiling",
    "other",
]
Operation = Literal["product", "convolution"]
ModeName = Literal[
    "anomaly_detection",
    "deterministic_algorithms",
    "activation_checkpointing",
    "extra_threads",
    "denormals",
]
UnseenKind = Literal["another_training", "after_training", "outer_loop", "condition", "early_exit"]


@dataclass(frozen=True)
class Work(Place):
    kind: WorkKind
    ms: float


@dataclass
class EpochEnds:
    """Holds what ran between short epochs. An evaluation that was cut is scaled to its loader."""

    steps_per_epoch: float | None = None
    ends: list[list[Work]] = field(default_factory=list)
    is_cut_off: bool = False  # The last of them was not seen to its end.
    is_last: bool = False  # The script ended in the only one.


@dataclass(frozen=True)
class IntervalWork(Place):
    """Holds one occurrence of the work that a condition at this line makes due now and then."""

    every: float
    counts_epochs: bool  # If not, `every` counts steps.
    work: list[Work]


@dataclass(frozen=True)
class Unseen(Place):
    """Names a part of the run that the measured steps say nothing about."""

    kind: UnseenKind


@dataclass(frozen=True)
class HostGrowth(Place):
    """Describes host memory that keeps growing. The file's name is empty if no line is known."""

    bytes: float
    per: Literal["step", "epoch"]
    cause: Literal["kept", "copied_by_workers", "kept_by_workers"]
    holder: str | None = None  # This names what holds the memory.
    limit_bytes: int | None = None  # Copying stops at about this much.


@dataclass
class HostMemory:
    """Describes all the processes of a run. A page that several share counts once."""

    used_bytes: int
    total_bytes: int | None
    growth: list[HostGrowth] = field(default_factory=list)


@dataclass(frozen=True)
class Pause(Place):
    """Describes a full garbage collection or a compilation, at the line that set it off."""

    step: int
    ms: float


@dataclass(frozen=True)
class LineTime(Place):
    ms: float


@dataclass(frozen=True)
class Wait(Place):
    part: float  # The line waited for a thread or a process for this share of its time.


@dataclass
class HelperLines:
    """Holds the line times of the threads that training waits for, or of one process of a pool."""

    rank: int
    lines: list[LineTime]


@dataclass
class Transform:
    path: list[str]  # The path leads from the dataset inward.
    ms: float  # This leaves out the transforms that it calls.


@dataclass
class Transforms:
    """Holds the transforms' times in one process. The empty path is the loader's own time."""

    rank: int
    rows: list[Transform]


@dataclass
class GraphLink:
    """Names, by sequence number, an autograd node that ties a step's graph to the one before."""

    node: int
    kept: list[int]  # It keeps these nodes of its own step and of the one before.


@dataclass(frozen=True)
class GrowingContainer(Place):
    """Describes a container that grows with each step, at the line that adds tensors to it."""

    bytes_per_step: float
    holds_graph: bool
    holder: str | None = None  # An object of this type holds the container.
    host_bytes_per_step: float = 0.0  # This counts every kind of object, but only on the host.


@dataclass
class SeenMode:
    name: ModeName
    switch: Place | None
    share: float | None = None  # This share of the step is measured with and without the mode.
    is_suspended: bool = False  # It was off while the lines were timed and traced.


@dataclass(frozen=True)
class Padding(Place):
    """Describes the batches' padding, at the line that passes the batch to a module."""

    share: float
    share_at_longest: float  # This would be the share if each batch ended with its longest row.
    batches: int


@dataclass
class Peaks:
    """Holds the best rates of a few large matrix products and copies on the training device."""

    flops_per_second: dict[str, float]  # The key is the precision.
    bytes_per_second: float
