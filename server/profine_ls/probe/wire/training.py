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
    """What ran between short epochs. An evaluation that was cut short is scaled to its loader."""

    steps_per_epoch: float | None = None
    ends: list[list[Work]] = field(default_factory=list)
    is_cut_off: bool = False  # the last of them was not seen to its end
    is_last: bool = False  # the script ended in the only one


@dataclass(frozen=True)
class Collection(Place):
    """A full pass of Python's garbage collector, at the line whose allocation started it."""

    step: int
    ms: float


@dataclass(frozen=True)
class LineTime(Place):
    ms: float


@dataclass(frozen=True)
class Wait(Place):
    part: float  # of the line's time, in which it waited for a thread or a process


@dataclass
class HelperLines:
    """Where the threads that training waits for, or one process of a pool, spent their time."""

    rank: int
    lines: list[LineTime]


@dataclass
class Transform:
    path: list[str]  # from the dataset inward
    ms: float  # without the transforms that it calls


@dataclass
class Transforms:
    """Of the batches that one process loaded. The empty path is the loader's own time."""

    rank: int
    rows: list[Transform]


@dataclass
class GraphLink:
    """The sequence number of an autograd node that ties a step's graph to the one before."""

    node: int
    kept: list[int]  # the nodes of its own step and the one before that it keeps


@dataclass(frozen=True)
class GrowingContainer(Place):
    """The line that adds tensors to it."""

    bytes_per_step: float
    holds_graph: bool


@dataclass
class SeenMode:
    name: ModeName
    switch: Place | None
    share: float | None = None  # of the step, from steps with and without it
    is_suspended: bool = False  # while the lines were timed and traced


@dataclass(frozen=True)
class Padding(Place):
    """At the line that passes the batch to a module."""

    share: float
    share_at_longest: float  # if each batch ended with its longest row
    batches: int


@dataclass
class Peaks:
    """The best of a few large matrix products and copies, on the device that trains."""

    flops_per_second: dict[str, float]  # by precision
    bytes_per_second: float
