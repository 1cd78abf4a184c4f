"""What a run saw the training step do, tied to the source that it ran. Fixes are built from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .place import Place

Layer = Literal["conv1d", "conv2d", "conv3d", "batch_norm"]
VariableKind = Literal["differentiable", "tensor", "batch", "other"]
EventKind = Literal[
    "forward",  # A model was called with gradients on.
    "inference",  # A model was called with gradients off.
    "differentiable",  # An operator added to the autograd graph.
    "backward",
    "second_derivative",
    "update",  # An optimizer stepped.
    "replay",  # A CUDA graph was replayed.
    "batch",  # A loader was asked for a batch.
    "batch_copy",  # A part of that batch was sent to a device.
    "read",  # The host read a tensor's value.
    "float_read",  # The host read a floating-point tensor's value.
    "indexing",  # A tensor was indexed.
    "product",  # Matrices were multiplied.
    "unaligned_product",  # A wide linear layer ran, whose width is no multiple of 8.
    "float64",  # An operator added a float64 result to the autograd graph.
    "validation",  # The host read a value for a distribution, to check its arguments.
    "data_shape",  # The shape of a result depended on the data.
    "varying_number",  # Operators were given other Python numbers in another step.
    "in_place",  # A tensor in the autograd graph was changed.
    "parameter",  # A parameter or its gradient was used.
    "strided_view",  # A view() ran that would raise if its input were channels last.
    "probabilities",  # Binary cross-entropy took probabilities, which autocast refuses.
    "sigmoid",  # A sigmoid made those probabilities.
    "autocast",  # A model ran under autocast.
    "autocast_off",  # An autocast block was entered with enabled=False.
    "checkpoint",  # Activations were dropped, to be computed again in the backward pass.
    "repeated",  # A function got the same plain values in each step, and returned the same.
]


@dataclass(frozen=True)
class Site(Place):
    # These are the expression's first and last line and byte column, from Python 3.11 on.
    span: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Variable:
    # "differentiable" is a floating-point tensor with a graph, and "batch" is nested tensors.
    kind: VariableKind
    varies: bool  # Something other than its tensors changes from step to step.
    models: list[int]  # It is or holds these models.
    has_parameters: bool  # It is or holds a module, an optimizer or a parameter.


@dataclass(frozen=True)
class Frame:
    """Describes one of the project's functions, as one chain of calls reached it."""

    file: str
    name: str
    first_line: int
    caller: int | None  # This is an index into the frames.
    called_at: Site | None
    in_loader: bool  # It ran to prepare a batch.
    lines: list[int]  # These lines ran.
    # They are taken as backward begins.
    variables: dict[str, Variable] = field(default_factory=dict)
    occasional: list[int] = field(default_factory=list)  # These lines ran in some steps only.


@dataclass(frozen=True)
class Event:
    kind: EventKind
    frame: int
    site: Site
    # If so, the project's own code made the call, with no library function in between.
    direct: bool
    subject: int | None = None  # This is an index into the models, the optimizers or the loaders.
    occasional: bool = False  # It happened in some steps only.


@dataclass(frozen=True)
class Built:
    name: str  # This is the name of its class.
    built_at: list[Site]  # The project's calls that led to its constructor come outermost first.
    direct: bool  # The last of them is the constructor's call.


@dataclass(frozen=True)
class ModelFacts(Built):
    """Describes a module with parameters that is part of no other, without its wrappers."""

    wrappers: list[str]
    replicas: int  # DataParallel uses this many GPUs.
    dtypes: list[str]
    layers: list[Layer]
    channels_last: bool
    blocks: str | None = None  # This is the path of its largest list of layers of one class.
    block_count: int = 0


@dataclass(frozen=True)
class OptimizerFacts(Built):
    from_torch: bool
    options: list[str]  # These of fused, foreach and differentiable are on.
    fusable: bool  # Its parameters are dense and real.
    steady: bool  # No setting but the learning rate changed from step to step.
    moved: bool  # Its parameters went to another device after it was built.


@dataclass(frozen=True)
class SampleFacts:
    """Holds what was learned by fetching a few of a dataset's samples twice."""

    count: int  # The whole dataset has this many samples.
    ms: float  # Fetching one sample takes this long.
    size: int  # One sample takes this many bytes.
    repeatable: bool  # Nothing was random.
    is_row: bool  # Each sample is a tuple of numbers and host tensors, with the same shapes.
    takes_batches: bool  # A list of indices gives what collating their samples gives.
    # These describe the first random statement in `__getitem__`, and what precedes it.
    random_line: int | None = None
    ms_before_random: float = 0.0
    size_before_random: int = 0
    padding: float | None = None  # This share of an attention mask follows each row's end.


@dataclass(frozen=True)
class LoaderFacts(Built):
    """Describes a data loader, under the name of its dataset."""

    workers: int
    iterable: bool
    in_memory: bool  # The dataset is a list, or slices tensors.
    batch_size: int | None = None
    collator: str = ""  # This is the name of its function or class.
    samples: SampleFacts | None = None
    defined_in: str | None = None  # This is the project's file that has the dataset's class.
    can_be_spawned: bool = False  # A worker that is not forked could be sent what it needs.


@dataclass(frozen=True)
class Facts:
    steps: int
    shapes: int  # The models' inputs had this many shapes, at the call that had most.
    compiled: bool  # The script used torch.compile.
    frames: list[Frame]
    events: list[Event]
    models: list[ModelFacts]
    optimizers: list[OptimizerFacts]
    loaders: list[LoaderFacts]
    configuration: list[str] = field(default_factory=list)  # It read these files of the project.
    framework: Built | None = None  # Its name is that of a column in config/switches.yaml.
    settings: dict[str, str] = field(default_factory=dict)  # These are the framework's options.
    cores: int | None = None
    imported: list[str] = field(default_factory=list)  # It loaded these files of the project.
