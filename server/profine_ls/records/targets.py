"""A module, function or steppable object that is measured without its training script."""

from typing import Literal

from pydantic import JsonValue

from profine_ls.records.base import Model


class TensorSpec(Model):
    """Filled at random: normally if `std` is known, else evenly. Both limits can occur."""

    shape: list[int | str]  # a name stands for one of the target's `dims`
    dtype: str = "float32"
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    std: float | None = None
    requires_grad: bool = False


class Value(Model):
    """An argument. `word` is a name in the target's file if there is one, and otherwise text."""

    kind: Literal["literal", "tensor", "list", "dict", "python", "word", "pickle", "missing"]
    literal: JsonValue = None
    tensor: TensorSpec | None = None
    items: list["Value"] = []
    entries: dict[str, "Value"] = {}
    text: str = ""  # the expression, or the name of the type that was pickled or is missing
    pickle: str = ""  # in base64


class Arguments(Model):
    positional: list[Value] = []
    named: dict[str, Value] = {}


class SeenModule(Model):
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


class Target(Model):
    file: str
    name: str
    import_name: str | None = None
    script: str | None = None  # the one whose profile saw it
    init: Arguments = Arguments()
    inputs: Arguments | None = None
    samples: Value | None = None  # a list of inputs, used in turn
    dims: dict[str, int] = {}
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


class BuiltTarget(Model):
    """What the probe made of a target."""

    label: str
    kind: Literal["module", "function", "steppable"]
    construction: str | None
    inputs: str
    batch: int | None
    batch_is_named: bool  # if not, it is taken to be the first dimension
    parameters: int | None
    trainable: int | None
    backward: bool | None  # None if the target's own step() decides
    seen_in: str | None = None  # the run that supplied arguments
