"""What a runner does. Nothing that crosses here is a local path or a process handle."""

import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Annotated, Literal, Protocol

from pydantic import Field

from profine_ls.records.base import Model
from profine_ls.records.probe import NamedLoop, Plan


class RunSpec(Model):
    name: str
    files: str  # the name of a file set
    plan: Plan
    compile_cache: str | None = None  # names one that starts empty, in place of the usual one


class Job(Model):
    """Runs that start together, each in a fresh mirror of the project. Paused runs take turns."""

    id: str
    runs: list[RunSpec]
    script: str
    module: str | None  # the script's name for `python -m`, if it is run that way
    loop: NamedLoop | None
    cwd: str  # like the script, relative to the project root
    arguments: list[str]
    env: dict[str, str]
    shared_folders: list[str]
    seed: int | None
    timeout_s: float  # for each run


class Output(Model):
    type: Literal["output"]
    run: str
    text: str


class Progress(Model):
    type: Literal["progress"]
    run: str
    phase: str
    step: int


class Ended(Model):
    type: Literal["ended"]
    run: str
    # "finished": the plan was completed. "exited": the script ended first.
    outcome: Literal["finished", "exited", "timeout", "refused", "cancelled"]
    exit_code: int | None
    reached: Literal["launch", "started", "torch", "stepping"]
    refusal: str | None
    refused_at: tuple[str, int] | None = None
    output_tail: str
    files: list[str]
    hint: str | None = None  # the runner's advice, if it knows why the run failed there


class Failed(Model):
    """The runs could not be set up."""

    type: Literal["failed"]
    message: str


Event = Annotated[Output | Progress | Ended | Failed, Field(discriminator="type")]


class Workspace(Protocol):
    """A machine that holds the project."""

    @property
    def can_take_turns(self) -> bool:
        """Whether a paused run can be frozen completely while another is timed."""

    @property
    def dollars_per_hour(self) -> float | None:
        """None for a machine that is not rented."""

    @property
    def spent_dollars(self) -> float | None: ...

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        """Store a set of files that runs can lay over the project."""

    def execute(self, job: Job, cancel: threading.Event) -> Generator[Event, None, None]:
        """Once the iterator ends or is closed, nothing of the job is running."""

    def fetch(self, job: Job, run: str, name: str) -> Iterator[bytes]:
        """The contents of a file that `Ended` listed."""


class Runner(Protocol):
    def open(self) -> AbstractContextManager[Workspace]: ...
