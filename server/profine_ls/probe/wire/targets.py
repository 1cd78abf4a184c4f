"""Describes a module, function or steppable object that is measured without its script."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

TargetKind = Literal["module", "function", "steppable"]


@dataclass
class TensorSpec:
    """Describes a random tensor: normal if `std` is known, else uniform. Both limits can occur."""

    shape: list[int | str]  # A name stands for one of the target's `dims`.
    dtype: str = "float32"
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    std: float | None = None
    requires_grad: bool = False


@dataclass
class Value:
    """Describes an argument. A `word` is a name in the target's file if there is one, else text."""

    kind: Literal["literal", "tensor", "list", "dict", "python", "word", "pickle", "missing"]
    literal: Any = None
    tensor: TensorSpec | None = None
    items: list[Value] = field(default_factory=list)
    entries: dict[str, Value] = field(default_factory=dict)
    text: str = ""  # This is the expression, or the name of the pickled or missing type.
    pickle: str = ""  # It is in base64.


@dataclass
class Arguments:
    positional: list[Value] = field(default_factory=list)
    named: dict[str, Value] = field(default_factory=dict)


@dataclass
class SeenModule:
    """Describes the first instance of a project's class that a profile's traced steps called."""

    file: str
    name: str
    import_name: str
    init: Arguments | None  # It is None if its construction was not seen.
    inputs: Arguments
    parameters: int
    trainable: int
    dtype: str | None  # It is set if all of its floating-point parameters share one.
    autocast: str | None
    training: bool
    backward: bool


@dataclass
class Target:
    file: str
    name: str
    import_name: str | None = None
    script: str | None = None  # This script's profile saw the target.
    init: Arguments = field(default_factory=Arguments)
    inputs: Arguments | None = None
    samples: Value | None = None  # This is a list of inputs, which are used in turn.
    dims: dict[str, int] = field(default_factory=dict)
    first_batch: int | None = None  # This sizes a dimension `batch` that was given no size.
    loss: str | None = None
    labels: Value | None = None
    backward: bool | None = None  # With None, it runs if there is something to differentiate.
    training: bool | None = None  # With None, it trains if there is a backward pass.
    optimizer: str | None = None
    device: str | None = None  # With None, a GPU is used if there is one.
    dtype: str | None = None
    autocast: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


@dataclass
class BuiltTarget:
    """Describes what the probe built from a target."""

    label: str
    kind: TargetKind
    construction: str | None
    inputs: str
    batch: int | None
    batch_is_named: bool  # If not, the batch is taken to be the first dimension.
    parameters: int | None
    trainable: int | None
    backward: bool | None  # It is None if the target's own step() decides.
    seen_in: str | None = None  # This run supplied the arguments.
