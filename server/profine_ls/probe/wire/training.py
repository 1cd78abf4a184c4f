"""What a profile learns about the training beyond the time of a step's lines."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .place import Place

WorkKind = Literal["evaluation", "saving", "loading", "garbage_collection", "other"]
Operation = Literal["product", "convolution"]
ModeName = Literal["anomaly_detection", "deterministic_algorithms", "activation_checkpointing"]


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
class Collection(Place):
    """Describes a full garbage collection, at the line whose allocation started it."""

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
