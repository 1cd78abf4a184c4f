"""What a search has learned so far, kept so that an interrupted one can go on."""

from datetime import datetime

from profine_ls.records.base import Model, Record
from profine_ls.records.changes import BenchmarkRecord, Speedup, Verdict
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import Reason
from profine_ls.source.text import FileLine


class Trial(Model):
    """The outcome of one question that took runs to answer."""

    seconds: float = 0.0
    failure: Reason | None = None
    verdict: Verdict | None = None
    unverified: bool = False
    gain: float | None = None  # in time or in memory, by the goal
    speedup: Speedup | None = None
    benchmark: BenchmarkRecord | None = None
    profile: ProfileRecord | None = None
    files: list[str] = []  # of a profile: those that the run loaded
    lines_run: list[FileLine] = []
    planned_steps: int | None = None  # of the baseline's whole training
    undecided: bool = False
    pairs: list[tuple[list[float], list[float]]] = []  # the step times behind an undecided one


class SearchJournal(Record):
    identity: str  # a digest of the code, its settings and the goal
    started: datetime
    trials: dict[str, Trial]


class BaselineEvidence(Record):
    """The check's runs of the unedited script, for the next search."""

    identity: str  # a digest of the code and the conditions
    created: datetime
    runs: dict[str, str]  # by their plans, the results of all ranks as JSON
