"""What the processes of a watched training tell. Each message is a file in one folder."""

from __future__ import annotations

from dataclasses import dataclass, field

from .results import Environment
from .training import LineTime, Unseen, Work

VARIABLE = "PROFINE_WATCH"  # It names the folder, which holds the next two.
SETTINGS, MESSAGES = "watch.json", "messages"
REPORT, POSITION, FAULT = "report", "position", "fault"  # A message's file name begins with one.


@dataclass
class Window:
    """Describes consecutive steps. A pause is what a much longer step took beyond the usual."""

    steps: int
    steps_s: float
    pauses_s: float
    samples: int  # The step's lines rest on this many.
    lines: list[LineTime]
    paused_for: list[Work]  # Like `lines`, this is sampled, and gives only proportions.
    waiting_share: float  # This much of the steps was in backward or a collective.
    loading_share: float
    device_bytes: int | None = None
    has_denormals: bool = False


@dataclass
class Beginning:
    environment: Environment
    step_source: str
    startup_ms: float
    startup_work: list[Work]
    imported: list[str]


@dataclass
class Report:
    rank: int
    steps: int  # The process has taken this many, up to the window's end.
    planned_steps: int | None
    unseen: list[Unseen] = field(default_factory=list)
    beginning: Beginning | None = None
    window: Window | None = None
    ending_s: float = 0.0  # The script ran on for this long after its last step.
    ending_work: list[Work] = field(default_factory=list)


@dataclass
class Fault:
    message: str
