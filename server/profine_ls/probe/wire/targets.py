"""A module, function or steppable object that is measured without its training script."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

TargetKind = Literal["module", "function", "steppable"]


@dataclass
class TensorSpec:
    """Filled at random: normally if `std` is known, else evenly. Both limits can occur."""

    shape: list[int | str]  # a name stands for one of the target's `dims`
    dtype: str = "float32"
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    std: float | None = None
    requires_grad: bool = False


@dataclass
class Value:
    """An argument. `word` is a name in the target's file if there is one, and otherwise text."""

    kind: Literal["literal", "tensor", "list", "dict", "python", "word", "pickle", "missing"]
    literal: Any = None
    tensor: TensorSpec | None = None
    items: list[Value] = field(default_factory=list)
    entries: dict[str, Value] = field(default_factory=dict)
    text: str = ""  # the expression, or the name of the type that was pickled or is missing
    pickle: str = ""  # in base64


@dataclass
class Arguments:
    positional: list[Value] = field(default_factory=list)
    named: dict[str, Value] = field(default_factory=dict)


@dataclass
class SeenModule:
    """The first instance of one of the project's classes that a profile's traced steps called."""

    file: str
    name: str
    import_name: str
    init: Arguments | None  # None if its construction was not seen
    inputs: Arguments
    parameters: int
    trainable: int
    dtype: str | None  # if all of its floating-point parameters share one
    autocast: str | None
    training: bool
    backward: bool


@dataclass
class Target:
    file: str
    name: str
    import_name: str | None = None
    script: str | None = None  # the one whose profile saw it
    init: Arguments = field(default_factory=Arguments)
    inputs: Arguments | None = None
    samples: Value | None = None  # a list of inputs, used in turn
    dims: dict[str, int] = field(default_factory=dict)
    first_batch: int | None = None  # for a dimension `batch` that was given no size
    loss: str | None = None
    labels: Value | None = None
    backward: bool | None = None  # None: if there is something to differentiate
    training: bool | None = None  # None: if there is a backward pass
    optimizer: str | None = None
    device: str | None = None  # None: a GPU if there is one
    dtype: str | None = None
    autocast: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


@dataclass
class BuiltTarget:
    """What the probe made of a target."""

    label: str
    kind: TargetKind
    construction: str | None
    inputs: str
    batch: int | None
    batch_is_named: bool  # if not, it is taken to be the first dimension
    parameters: int | None
    trainable: int | None
    backward: bool | None  # None if the target's own step() decides
    seen_in: str | None = None  # the run that supplied arguments
