"""What a run records for the check. A `step` is the number of steps that had ended by then."""

from __future__ import annotations

from dataclasses import dataclass, field

from .place import Place

CLIPPING_LIMIT = "the limit of clip_grad_norm_"  # among the plans, until it has acted
MAX_PRINTED_LINES, MAX_REPORTED_LINES = 100, 1_200


@dataclass
class TensorSketch:
    """A random projection that preserves distances between tensors."""

    size: int
    rank: int
    values: list[float | None]  # None where not finite


@dataclass
class UpdateEvidence:
    """One call of an optimizer, by parameter name."""

    gradients: dict[str, TensorSketch]
    changes: dict[str, TensorSketch]
    settings: dict[str, dict[str, str]]


@dataclass
class DropoutUse:
    elements: dict[str, int]  # by rate
    calls: dict[str, int]  # by rate and the class of the module that asks


@dataclass
class Epoch:
    """One pass over a loader, which has ended."""

    step: int
    samples: int
    trains: bool
    was_cut: bool
    planned_samples: int | None = None  # The script would have taken these, had it not been cut.


@dataclass(frozen=True)
class Limit(Place):
    """A number in a condition within the training's loops, such as an interval or a last step."""

    number: float
    ends_a_loop: bool


@dataclass
class Planned:
    """What the training will do, as far as its first step shows."""

    lengths: list[int] = field(default_factory=list)  # of the loops that lead to the step
    open_loops: int = 0  # Further ones, whose length is not known.
    backward_passes: int = 1  # in a step
    limits: list[Limit] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)  # of a framework's trainer


@dataclass
class StreamLength:
    samples: int
    is_whole: bool


@dataclass
class State:
    """All tensors of one name in a model or an optimizer, or those that a variable holds."""

    owner: str | None  # None for a variable
    name: str
    by_step: dict[int, TensorSketch]


@dataclass
class ModelOutput:
    in_eval_mode: bool
    has_gradients: bool
    whole: TensorSketch
    first: TensorSketch  # the first vector, which other batch sizes and padding leave alone


@dataclass
class ModelCalls:
    """The calls between two steps to the models that have this many parameters."""

    step: int
    parameters: int
    name: str
    count: int
    rows: int
    outputs: list[ModelOutput]  # of the first few
    evaluated_rows: int = 0  # Those of the calls in evaluation mode or without gradients.


@dataclass
class Save:
    step: int
    name: str  # of the file, with # for each number
    tensors: dict[str, TensorSketch]
    formats: dict[str, str]  # shape and dtype


@dataclass
class Observation:
    """A module's input or output, in the step in which a difference is looked for."""

    module: str
    is_input: bool
    sketch: TensorSketch
    place: tuple[str, int] | None  # the project's line that led to the call
    lines_before: list[tuple[str, int]]  # that ran since the last observation


@dataclass
class Evidence:
    initial: dict[str, TensorSketch]
    steps: list[list[UpdateEvidence]]
    training_dropout: DropoutUse
    evaluation_dropout: DropoutUse | None  # None if the model could not be evaluated
    checkpoint: dict[str, str]  # key: shape and dtype
    precisions: list[str]  # narrower than float32
    gelu_calls: dict[str, int]  # by approximation; only in float64
    draws_depend_on_format: bool  # it drew into a 16-bit or non-contiguous tensor
    samples: int  # the first dimension of the model's inputs, summed over the first step
    planned_steps: int | None  # of the whole training
    loader_workers: int
    workers_persist: bool
    batches: list[str]  # a digest of each
    epochs: list[Epoch]
    epoch_samples: int | None  # in a whole epoch of the first loader that trains
    inputs: dict[int, list[float]]  # by step, a number for each sample that reached the model
    state: list[State]
    plans: dict[str, str]  # settings that act later, such as those of schedulers
    calls: list[ModelCalls]
    saves: list[Save]
    printed: list[tuple[int, str]]  # by step, the lines that followed an evaluation
    observations: list[Observation]
    last_lines: list[tuple[str, int]]  # that ran after the last observation
    was_interrupted: bool  # before it used the network, or in a long pause between steps
    shared_queue: Place | None = None  # where it reads a queue that several others fill
    random_states: list[str] = field(default_factory=list)  # The host's and the GPU's, at the end.
    cut_from: int | None = None  # The size of the first batch that was cut to a few samples.
    planned: Planned = field(default_factory=Planned)
    trains_on_a_stream: bool = False
    stream: StreamLength | None = None
    files: dict[str, list[str]] = field(default_factory=dict)  # by name, with # for each number
    metrics: dict[str, list[str]] = field(default_factory=dict)  # The values that loggers got.

    @property
    def repeated_batches(self) -> int:
        return len(self.batches) - len(set(self.batches))
