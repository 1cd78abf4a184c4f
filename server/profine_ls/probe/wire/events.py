"""What a process tells its supervisor, and what the supervisor tells the server."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Union

SEALED_FLAG = "sealed"
SUPERVISED_FLAG = "supervised"  # It is there until the run's processes have been ended.
CORE_FILE = "core"  # It names the core on which a run begins its turn.
RELEASED_FLAG = "released"  # A later job sets it, to have a kept run ended.
CHECKED_FLAG = "checked"  # The run has given its evidence, and goes on without those hooks.

Stage = Literal["launch", "started", "torch", "stepping"]
# "finished" means that the plan was completed, and "exited" that the script ended first.
Outcome = Literal["finished", "exited", "timeout", "hung", "refused", "cancelled"]


@dataclass(frozen=True)
class Reached:
    stage: Stage
    ranks: int = 1


@dataclass(frozen=True)
class Turn:
    number: int
    has_begun: bool  # If not, the process is waiting for it.


@dataclass(frozen=True)
class Finished:
    """Says that the process has carried out the plan."""

    can_go_on: bool = False  # It waits for another plan.


@dataclass(frozen=True)
class Refused:
    message: str
    place: tuple[str, int] | None = None


@dataclass(frozen=True)
class HeldBack:
    """Reports what the seal kept from being sent. Native code and other programs have no line."""

    peer: str
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class StartAfresh:
    """Asks for a fresh process, because a forked run would not behave like a plain one."""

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
class Position:
    """Says where a process is, while it takes no step or its worker gives no batch."""

    rank: int | None  # This is None in a process that is not one of several ranks.
    worker: int | None
    steps: int  # It has taken this many.
    file: str
    line: int
    waits_in: str | None  # This is "backward", "the loader" or a collective's name.
    is_stuck: bool  # Its stack has been the same for much longer than any step.
    is_idle: bool  # It has used no processor in that time.


@dataclass(frozen=True)
class Stalled:
    positions: list[Position]


@dataclass(frozen=True)
class SweptSoFar:
    """Carries a BuiltTarget and a SweepResult as JSON, since a cancelled run leaves no files."""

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
    not_forked_because: str | None = None
    folder: str = ""  # The script ran here.
    logs: list[str] = field(default_factory=list)  # A failed script wrote these files.
    guarded: str | None = None  # The script failed on this path, which it may not change.
    # It wrote these bytes before the first step.
    prepared: dict[str, int] = field(default_factory=dict)
    hint: str | None = None  # This is the runner's advice, if it knows why the run failed there.
    held: list[HeldBack] = field(default_factory=list)
    is_kept: bool = False  # Its processes are frozen, and a later job can resume them.
    positions: list[Position] = field(default_factory=list)  # Its steps had stopped here.


@dataclass(frozen=True)
class Keeping:
    """Says that every run has ended, and that the job stays open for those that are kept."""


@dataclass(frozen=True)
class Failed:
    """Says that the runs could not be set up."""

    message: str


ProcessEvent = Union[
    Reached, Turn, Progress, Position, SweptSoFar, Finished, Refused, HeldBack, StartAfresh
]
JobEvent = Union[Output, Progress, Stalled, SweptSoFar, Ended, Keeping, Failed]
