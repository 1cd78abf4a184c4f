"""What a run records for the check. A `step` is the number of steps that had ended by then."""

from __future__ import annotations

from dataclasses import dataclass, field

from .place import Place

CLIPPING_LIMIT = "the limit of clip_grad_norm_"  # It is a key of `plans` until it has acted.
MAX_PRINTED_LINES, MAX_REPORTED_LINES = 100, 1_200


@dataclass
class TensorSketch:
    """Holds a random projection that preserves distances between tensors."""

    size: int
    rank: int
    values: list[float | None]  # A value is None if it is not finite.


@dataclass
class UpdateEvidence:
    """Describes one optimizer step, by parameter name."""

    gradients: dict[str, TensorSketch]
    changes: dict[str, TensorSketch]
    settings: dict[str, dict[str, str]]


@dataclass
class DropoutUse:
    elements: dict[str, int]  # The key is the rate.
    calls: dict[str, int]  # The key names the rate and the calling module's class.


@dataclass
class Epoch:
    """Describes one finished pass over a loader."""

    step: int
    samples: int
    trains: bool
    was_cut: bool
    planned_samples: int | None = None  # The script would have taken these, had it not been cut.


@dataclass(frozen=True)
class Limit(Place):
    """Holds a number from a condition in the training's loops, such as an interval."""

    number: float
    ends_a_loop: bool


@dataclass
class Planned:
    """Describes what the training will do, as far as its first step shows."""

    lengths: list[int] = field(default_factory=list)  # These loops lead to the step.
    open_loops: int = 0  # This many further loops have no known length.
    backward_passes: int = 1  # This is the count in one step.
    limits: list[Limit] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)  # These are a framework trainer's.


@dataclass
class StreamLength:
    samples: int
    is_whole: bool


@dataclass
class State:
    """Sketches all tensors of one name in a model or an optimizer, or those in a variable."""

    owner: str | None  # It is None for a variable.
    name: str
    by_step: dict[int, TensorSketch]


@dataclass
class ModelOutput:
    in_eval_mode: bool
    has_gradients: bool
    whole: TensorSketch
    first: TensorSketch  # Other batch sizes and padding leave the first vector alone.


@dataclass
class ModelCalls:
    """Sums up the calls between two steps to the models that have this many parameters."""

    step: int
    parameters: int
    name: str
    count: int
    rows: int
    outputs: list[ModelOutput]  # Only the first few calls have one.
    evaluated_rows: int = 0  # These were in evaluation mode or without gradients.


@dataclass
class Save:
    step: int
    name: str  # This is the file's name, with # for each number.
    tensors: dict[str, TensorSketch]
    formats: dict[str, str]  # Each gives a shape and a dtype.


@dataclass
class Observation:
    """Holds a module's input or output, in the step in which a difference is looked for."""

    module: str
    is_input: bool
    sketch: TensorSketch
    place: tuple[str, int] | None  # This line of the project led to the call.
    lines_before: list[tuple[str, int]]  # These ran since the last observation.


@dataclass
class Evidence:
    initial: dict[str, TensorSketch]
    steps: list[list[UpdateEvidence]]
    training_dropout: DropoutUse
    evaluation_dropout: DropoutUse | None  # It is None if the model could not be evaluated.
    checkpoint: dict[str, str]  # This gives each key's shape and dtype.
    precisions: list[str]  # These are narrower than float32.
    gelu_calls: dict[str, int]  # They are counted by approximation, and only in float64.
    draws_depend_on_format: bool  # It drew into a 16-bit or non-contiguous tensor.
    samples: int  # This is the first dimension of the model's inputs, summed over the first step.
    planned_steps: int | None  # The whole training would take this many.
    loader_workers: int
    workers_persist: bool
    batches: list[str]  # Each is a digest.
    epochs: list[Epoch]
    epoch_samples: int | None  # The first loader that trains has this many in a whole epoch.
    inputs: dict[int, list[float]]  # Each step has a number for each sample that reached the model.
    state: list[State]
    plans: dict[str, str]  # These settings act later, as those of schedulers do.
    calls: list[ModelCalls]
    saves: list[Save]
    printed: list[tuple[int, str]]  # These lines followed an evaluation, each with its step.
    observations: list[Observation]
    last_lines: list[tuple[str, int]]  # These ran after the last observation.
    was_interrupted: bool  # It was stopped before it started a program, or in a long evaluation.
    shared_queue: Place | None = None  # Here it reads a queue that several others fill.
    # These are the CPU's and the GPU's digests at the end.
    random_states: list[str] = field(default_factory=list)
    # This is the size of the first batch that was cut to a few samples.
    cut_from: int | None = None
    planned: Planned = field(default_factory=Planned)
    trains_on_a_stream: bool = False
    epoch_steps: int | None = None  # Epochs were cut to this many steps, if they were longer.
    other_states: str = ""  # This is a digest of Python's and NumPy's generators.
    input_sizes: list[int] = field(default_factory=list)  # These are the first epoch's.
    stream: StreamLength | None = None
    # The key is the file's name, with # for each number.
    files: dict[str, list[str]] = field(default_factory=dict)
    metrics: dict[str, list[str]] = field(default_factory=dict)  # Loggers got these values.

    @property
    def repeated_batches(self) -> int:
        return len(self.batches) - len(set(self.batches))
