"""Edits, and the proof of what they do."""

from typing import Literal

from profine_ls.probe.wire.results import Environment
from profine_ls.records.base import EditClass, Location, Model, ScriptRecord
from profine_ls.records.llm import Attempt, LlmEdit, LlmUse
from profine_ls.records.profile import StepTime
from profine_ls.records.reasons import Reason
from profine_ls.records.run_comparison import ComparedLine


class AppliedEdit(Model):
    rule: str
    title: str
    edit_class: EditClass
    files: list[str]
    found_at: list[Location] = []  # in the original code
    llm: LlmEdit | None = None  # None if a rule wrote it
    arguments: list[str] | None = None  # of the script, if it changes them


class SkippedEdit(Model):
    rule: str
    reason: str
    cause: Reason | None = None  # the same, for programs


class ChangeManifest(ScriptRecord):
    applied: list[AppliedEdit]
    skipped: list[SkippedEdit]
    files: list[str]
    # SHA-256 of the script and of each changed file, as they were before the edits.
    original_digests: dict[str, str]
    diff: str
    llm: LlmUse | None = None
    # Of the script, after and before the edits. None unless they differ.
    arguments: list[str] | None = None
    original_arguments: list[str] | None = None


class Speedup(Model):
    estimate: float
    low: float
    high: float


Part = Literal["gradients", "state", "schedules", "later_epochs", "evaluation", "saving", "reports"]


class Coverage(Model):
    """What the check's runs reached."""

    steps: int  # whose gradients were compared
    epochs: int  # that those steps were in
    furthest_step: int  # up to which losses and state were compared
    compared: list[Part]
    not_reached: list[Part]
    changes_not_run: list[Location]


class Equivalence(Model):
    status: Literal["same", "different", "unknown"]
    reasons: list[str]
    tolerance_class: EditClass
    causes: list[Reason] = []  # the reasons, for programs
    coverage: Coverage | None = None  # None after a difference
    location: Location | None = None  # of a difference, in the candidate
    module: str | None = None  # the first whose output differs


class Side(Model):
    name: str
    step_ms: StepTime
    losses: list[float | None]
    peak_memory_bytes: int | None


Verdict = Literal["faster", "slower", "no_change", "incorrect", "inconclusive"]


class Payoff(Model):
    """The savings are estimates for the whole training, and null without a proven gain."""

    extra_startup_ms: float
    cold_compile: bool  # it includes compiling with an empty cache
    break_even_step: int | None
    total_steps: int | None
    hours_saved: float | None
    dollars_saved: float | None


class Validation(Model):
    """A long run of each side. A curve holds the mean loss up to each of `at_steps`."""

    steps: int
    at_steps: list[int]
    baselines: list[list[float | None]]  # the first has the candidate's seed
    candidate: list[float | None]
    # Means over the last quarter of the steps.
    baseline_losses: list[float | None]
    candidate_loss: float | None


GateCondition = Literal["slower", "incorrect", "inconclusive"]


class GateResult(Model):
    passed: bool
    fail_on: list[GateCondition]
    max_slowdown: float | None  # percent
    failed_on: list[GateCondition]
    tolerated: list[GateCondition]  # they hold too, but the user did not ask about them


class BenchmarkRecord(ScriptRecord):
    verdict: Verdict
    speedup: Speedup
    equivalence: Equivalence
    confidence: float
    pairs: int
    timed_steps: int  # in each run, on average
    interleaving: Literal["blocks", "runs"]
    baseline: Side
    candidate: Side
    memory_ratio: float | None = None  # the candidate's peak over the baseline's
    payoff: Payoff | None = None
    spent_dollars: float | None = None  # on rented hardware; an estimate
    hardware: str
    environment: Environment
    diff: str
    validation: Validation | None = None
    run_id: str | None = None
    # Why the timing is inconclusive, and what to do about it.
    undecided_reason: str | None = None
    undecided_cause: Reason | None = None
    gate: GateResult | None = None
    slower_lines: list[ComparedLine] | None = None  # None unless both sides were profiled
    warnings: list[str] = []


class AcceptedEdit(AppliedEdit):
    # Over the same stack without it, by the goal. None if it is only a prerequisite.
    gain: float | None = None
    speedup: Speedup | None  # None if the gain is from too few runs for an interval


class RejectedEdit(SkippedEdit):
    verdict: Verdict | None = None  # None if it was not benchmarked
    speedup: Speedup | None = None
    unverified: bool = False  # it may well be right, but the runs could not show it
    was_tried: bool = True
    undecided: bool = False  # its gain is neither shown nor ruled out


Ending = Literal["finished", "budget", "cancelled", "interrupted"]


class OptimizeRecord(ScriptRecord):
    accepted: list[AcceptedEdit]
    rejected: list[RejectedEdit]
    benchmark: BenchmarkRecord | None
    diff: str
    applied: bool = False
    goal: Literal["speed", "memory"] = "speed"
    ending: Ending = "finished"
    resumed: bool = False
    spent_dollars: float | None = None
    profile_run_id: str | None = None
    after_run_id: str | None = None  # This was the newest stored run when the search ended.
    llm_attempts: list[Attempt] = []
    llm: LlmUse | None = None
    undecided: BenchmarkRecord | None = None  # of a stack that the next search measures further
    needed_budget_s: int | None = None  # to judge a first edit, if the budget was less
    first_proven_s: float | None = None  # from the start of the search
    arguments: list[str] | None = None  # that the script needs for the gain, if they changed

    @property
    def last_run_id(self) -> str | None:
        """The search is the latest result for as long as this is the newest run."""
        return self.benchmark.run_id if self.benchmark else self.after_run_id or self.profile_run_id
