"""What a search has learned so far, kept so that an interrupted one can go on."""

from datetime import datetime

from profine_ls.records.base import Model, Record
from profine_ls.records.changes import BenchmarkRecord, Speedup, Verdict
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import Reason
from profine_ls.source.text import FileLine


class Trial(Model):
    """A trial is the outcome of one question that took runs to answer."""

    seconds: float = 0.0
    failure: Reason | None = None
    verdict: Verdict | None = None
    unverified: bool = False
    gain: float | None = None  # The gain is in time or in memory, depending on the goal.
    speedup: Speedup | None = None
    of_whole_run: bool = False  # Both figures are then the whole run's, and not the step's.
    benchmark: BenchmarkRecord | None = None
    profile: ProfileRecord | None = None
    files: list[str] = []  # The profiled run loaded these files.
    lines_run: list[FileLine] = []
    planned_steps: int | None = None  # The baseline's whole training has this many steps.
    undecided: bool = False
    pairs: list[tuple[list[float], list[float]]] = []  # An undecided trial keeps its step times.


class SearchJournal(Record):
    identity: str  # This is a digest of the code, its settings and the goal.
    started: datetime
    trials: dict[str, Trial]


class BaselineEvidence(Record):
    """This keeps the equivalence check's runs of the unedited script for the next search."""

    identity: str  # This is a digest of the code and the conditions.
    created: datetime
    runs: dict[str, str]  # This maps each plan to the results of all ranks, as JSON.
