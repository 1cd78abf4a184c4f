"""What a run saw the training step do, tied to the source that it ran. Fixes are built from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .place import Place

Layer = Literal["conv1d", "conv2d", "conv3d", "batch_norm"]
VariableKind = Literal["differentiable", "tensor", "batch", "other"]
EventKind = Literal[
    "forward",  # a model was called with gradients on
    "inference",  # and with them off
    "differentiable",  # an operator added to the autograd graph
    "backward",
    "second_derivative",
    "update",  # an optimizer stepped
    "replay",  # of a CUDA graph
    "batch",  # a loader was asked for one
    "batch_copy",  # a part of that batch was sent to a device
    "read",  # the host took a tensor's value
    "float_read",  # and it was a floating-point tensor
    "indexing",  # a tensor was indexed
    "product",  # matrices were multiplied
    "unaligned_product",  # by a wide linear layer, whose width is no multiple of 8
    "float64",  # an operator added a float64 result to the autograd graph
    "validation",  # it did so for a distribution, to check its arguments
    "data_shape",  # the shape of a result depended on the data
    "varying_number",  # operators were given other Python numbers in another step
    "in_place",  # a tensor in the autograd graph was changed
    "parameter",  # a parameter or its gradient was used
    "strided_view",  # a view() that would raise if its input were channels last
    "probabilities",  # binary cross-entropy of probabilities, which refuses autocast
    "sigmoid",  # that made those probabilities
    "autocast",  # a model ran under it
    "autocast_off",  # an autocast block was entered with enabled=False
    "checkpoint",  # activations were dropped, to be computed again in the backward pass
    "repeated",  # a function was given the same plain values in each step, and gave the same
]


@dataclass(frozen=True)
class Site(Place):
    # The expression's first line and byte column, and its last. None before Python 3.11.
    span: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Variable:
    # "differentiable": a floating-point tensor with a graph. "batch": nested tensors.
    kind: VariableKind
    varies: bool  # from step to step, in something other than its tensors
    models: list[int]  # those that it is or holds
    has_parameters: bool  # it is or holds a module, an optimizer or a parameter


@dataclass(frozen=True)
class Frame:
    """One of the project's functions, as one chain of calls reached it."""

    file: str
    name: str
    first_line: int
    caller: int | None  # a position among the frames
    called_at: Site | None
    in_loader: bool  # it ran to prepare a batch
    lines: list[int]  # that ran
    variables: dict[str, Variable] = field(default_factory=dict)  # when a backward pass began
    occasional: list[int] = field(default_factory=list)  # These lines ran in some steps only.


@dataclass(frozen=True)
class Event:
    kind: EventKind
    frame: int
    site: Site
    # Whether the project's own code made the call, with no library function in between.
    direct: bool
    subject: int | None = None  # a position among the models, the optimizers or the loaders
    occasional: bool = False  # It happened in some steps only.


@dataclass(frozen=True)
class Built:
    name: str  # of its class
    built_at: list[Site]  # the project's calls that led to its constructor, outermost first
    direct: bool  # the last of them is the constructor's call


@dataclass(frozen=True)
class ModelFacts(Built):
    """A module with parameters that is part of no other, described without its wrappers."""

    wrappers: list[str]
    replicas: int  # the GPUs of DataParallel
    dtypes: list[str]
    layers: list[Layer]
    channels_last: bool
    blocks: str | None = None  # the path of its largest list of layers of one class
    block_count: int = 0


@dataclass(frozen=True)
class OptimizerFacts(Built):
    from_torch: bool
    options: list[str]  # those of fused, foreach and differentiable that are on
    fusable: bool  # its parameters are dense and real
    steady: bool  # no setting but the learning rate changed from step to step
    moved: bool  # they went to another device after it was built


@dataclass(frozen=True)
class SampleFacts:
    """What fetching a few of a dataset's samples twice showed."""

    count: int  # of the whole dataset
    ms: float  # to fetch one
    size: int  # of one, in bytes
    repeatable: bool  # nothing was random
    is_row: bool  # a tuple of numbers and host tensors, with the same shapes in each sample
    takes_batches: bool  # a list of indices gives what collating their samples gives
    # In the dataset's `__getitem__`: the first statement that is random, and what precedes it.
    random_line: int | None = None
    ms_before_random: float = 0.0
    size_before_random: int = 0
    padding: float | None = None  # the share of an attention mask that follows each row's end


@dataclass(frozen=True)
class LoaderFacts(Built):
    """Its name is the dataset's."""

    workers: int
    iterable: bool
    in_memory: bool  # the dataset is a list, or slices tensors
    batch_size: int | None = None
    collator: str = ""  # the name of its function or class
    samples: SampleFacts | None = None
    defined_in: str | None = None  # This is the project's file that has the dataset's class.
    can_be_spawned: bool = False  # A worker that is not forked could be sent what it needs.


@dataclass(frozen=True)
class Facts:
    steps: int
    shapes: int  # how many different ones the models' inputs had, at the call that had most
    compiled: bool  # the script used torch.compile
    frames: list[Frame]
    events: list[Event]
    models: list[ModelFacts]
    optimizers: list[OptimizerFacts]
    loaders: list[LoaderFacts]
    configuration: list[str] = field(default_factory=list)  # the project's files that it read
    framework: Built | None = None  # Its name is that of a column in config/switches.yaml.
    settings: dict[str, str] = field(default_factory=dict)  # These are the framework's options.
    cores: int | None = None
    imported: list[str] = field(default_factory=list)  # The project's files that it loaded.
