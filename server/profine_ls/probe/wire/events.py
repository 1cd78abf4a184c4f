"""What a process tells its supervisor, and what the supervisor tells the server."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Union

SEALED_FLAG = "sealed"

Stage = Literal["launch", "started", "torch", "stepping"]
# "finished": the plan was completed. "exited": the script ended first.
Outcome = Literal["finished", "exited", "timeout", "refused", "cancelled"]


@dataclass(frozen=True)
class Reached:
    stage: Stage
    ranks: int = 1


@dataclass(frozen=True)
class Turn:
    number: int
    has_begun: bool  # if not, the process waits for it


@dataclass(frozen=True)
class Finished:
    """The process has carried out the plan."""


@dataclass(frozen=True)
class Refused:
    message: str
    place: tuple[str, int] | None = None


@dataclass(frozen=True)
class HeldBack:
    """The seal kept something from being sent. Native code and other programs have no line."""

    peer: str
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class StartAfresh:
    """A forked run would not behave like a plain one."""

    cause: str


@dataclass(frozen=True)
class Output:
    run: str
    text: str


@dataclass(frozen=True)
class Progress:
    phase: str
    step: int


@dataclass(frozen=True)
class SweptSoFar:
    """A BuiltTarget and a SweepResult as JSON. A cancelled run has no files to fetch them from."""

    target: str
    result: str


@dataclass(frozen=True)
class Ended:
    run: str
    outcome: Outcome
    exit_code: int | None
    reached: Stage
    refusal: Refused | None
    command: list[str]
    seconds: float
    output_tail: str
    files: list[str]
    was_forked: bool = False
    folder: str = ""  # in which the script ran
    logs: list[str] = field(default_factory=list)  # files that a failed script wrote
    guarded: str | None = None  # a path that the script failed on, because it may not change it
    prepared: dict[str, int] = field(default_factory=dict)  # bytes written before the first step
    hint: str | None = None  # the runner's advice, if it knows why the run failed there
    held: list[HeldBack] = field(default_factory=list)


@dataclass(frozen=True)
class Failed:
    """The runs could not be set up."""

    message: str


ProcessEvent = Union[Reached, Turn, Progress, SweptSoFar, Finished, Refused, HeldBack, StartAfresh]
JobEvent = Union[Output, Progress, SweptSoFar, Ended, Failed]
