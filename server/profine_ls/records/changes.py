"""Edits, and the proof of what they do."""

from typing import Literal

from profine_ls.probe.wire.results import Environment
from profine_ls.records.base import EditClass, Location, Model, ScriptRecord
from profine_ls.records.llm import Attempt, HotSpot, LlmEdit, LlmUse
from profine_ls.records.profile import STEPS, StepTime
from profine_ls.records.reasons import Reason
from profine_ls.records.run_comparison import ComparedLine


class AppliedEdit(Model):
    rule: str
    title: str
    edit_class: EditClass
    files: list[str]
    found_at: list[Location] = []  # These lines are in the original code.
    llm: LlmEdit | None = None  # This is None if a rule wrote the edit.
    arguments: list[str] | None = None  # These are the script's new arguments, if it changes them.
    written: list[Location] = []  # These are a rewrite's statements, in the edited code.


class SkippedEdit(Model):
    rule: str
    reason: str
    cause: Reason | None = None  # Programs read this in place of `reason`.


class ChangeManifest(ScriptRecord):
    applied: list[AppliedEdit]
    skipped: list[SkippedEdit]
    files: list[str]
    # These are the SHA-256 digests of the script and of each changed file before the edits.
    original_digests: dict[str, str]
    diff: str
    llm: LlmUse | None = None
    # These are the script's arguments after and before the edits, or None if they are the same.
    arguments: list[str] | None = None
    original_arguments: list[str] | None = None


class Speedup(Model):
    estimate: float
    low: float
    high: float


Part = Literal["gradients", "state", "schedules", "later_epochs", "evaluation", "saving", "reports"]


class Coverage(Model):
    """This says how much of the training the equivalence check reached."""

    steps: int  # Gradients were compared for this many steps.
    epochs: int  # Those steps were in this many epochs.
    furthest_step: int  # Losses and state were compared up to this step.
    compared: list[Part]
    not_reached: list[Part]
    changes_not_run: list[Location]


class Equivalence(Model):
    status: Literal["same", "different", "unknown"]
    reasons: list[str]
    tolerance_class: EditClass
    causes: list[Reason] = []  # Programs read these in place of `reasons`.
    coverage: Coverage | None = None  # This is None after a difference.
    location: Location | None = None  # The difference begins here, in the candidate.
    module: str | None = None  # This is the first module whose output differs.
    # These functions draw other random numbers, and were found the same in distribution.
    other_draws: list[str] = []


class Side(Model):
    name: str
    step_ms: StepTime | None
    losses: list[float | None]
    peak_memory_bytes: int | None


Verdict = Literal["faster", "slower", "no_change", "incorrect", "inconclusive"]


class Payoff(Model):
    """The savings are estimates for the whole training, and null without a proven gain."""

    extra_startup_ms: float | None  # It is None if only the check's own processes were timed.
    cold_compile: bool  # The start-up includes compiling with an empty cache.
    break_even_step: int | None
    total_steps: int | None
    hours_saved: float | None
    dollars_saved: float | None
    batches_are_sorted: bool = False  # If so, the timed steps give no savings for the whole.


class WholeRunGain(Model):
    """This compares estimates of the whole training, for an edit that acts outside the steps."""

    speedup: Speedup
    steps: int
    is_whole: bool  # If the length is unknown, this is False, and one epoch or period is compared.
    has_unseen_work: bool  # Some rare work could not be made to come, and is on neither side.
    # The keys are those of a profile's `training.parts_ms`.
    baseline_ms: dict[str, float]
    candidate_ms: dict[str, float]
    pairs: int

    def of_step_gain(self, gain: float) -> float:
        """Return what the baseline's whole run would gain if only its steps gained this much."""
        total_ms = sum(self.baseline_ms.values())
        return total_ms / (total_ms - self.baseline_ms[STEPS] * (1 - 1 / gain))


class Validation(Model):
    """This holds long runs of each side. A curve has the mean loss up to each of `at_steps`."""

    steps: int
    at_steps: list[int]
    baselines: list[list[float | None]]  # The first has the candidate's seed.
    candidate: list[float | None]
    # These are means over the last quarter of the steps.
    baseline_losses: list[float | None]
    candidate_loss: float | None


Half = Literal["check", "timing"]  # A benchmark can do one of these alone.
GateCondition = Literal["slower", "incorrect", "inconclusive"]


class GateResult(Model):
    passed: bool
    fail_on: list[GateCondition]
    max_slowdown: float | None  # This is a percentage.
    failed_on: list[GateCondition]
    tolerated: list[GateCondition]  # These hold too, but the user did not ask about them.


class BenchmarkRecord(ScriptRecord):
    verdict: Verdict
    speedup: Speedup | None  # This is the step's. It is None if the sides were not timed.
    equivalence: Equivalence
    confidence: float
    pairs: int
    timed_steps: int  # This is the average for one run.
    timed_across_the_epoch: bool = False  # The epoch's first steps were unlike its others.
    interleaving: Literal["blocks", "runs"] | None
    baseline: Side
    candidate: Side
    memory_ratio: float | None = None  # This is the candidate's peak over the baseline's.
    payoff: Payoff | None = None
    spent_dollars: float | None = None  # This estimates the cost of rented hardware.
    hardware: str
    environment: Environment
    diff: str
    validation: Validation | None = None
    run_id: str | None = None
    # This says why the timing is inconclusive, and what to do about it.
    undecided_reason: str | None = None
    undecided_cause: Reason | None = None
    gate: GateResult | None = None
    slower_lines: list[ComparedLine] | None = None  # This needs a profile of both sides.
    warnings: list[str] = []
    whole_run: WholeRunGain | None = None
    baseline_run_id: str | None = None  # The baseline is the code of this stored run.

    @property
    def judged_speedup(self) -> Speedup | None:
        """Return the speedup that the verdict is about."""
        return self.whole_run.speedup if self.whole_run else self.speedup


class AcceptedEdit(AppliedEdit):
    # This is the gain over the same stack without it, or None if it is only a prerequisite.
    gain: float | None = None
    speedup: Speedup | None  # This is None if there were too few runs for an interval.
    of_whole_run: bool = False  # Both figures are then the whole run's, and not the step's.


class RejectedEdit(SkippedEdit):
    verdict: Verdict | None = None  # This is None if it was not benchmarked.
    speedup: Speedup | None = None
    unverified: bool = False  # It may well be right, but the runs could not show it.
    was_tried: bool = True
    undecided: bool = False  # Its gain is neither shown nor ruled out.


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
    uncovered: HotSpot | None = None  # This is the hottest code, if no edit that is kept covers it.
    llm_attempts: list[Attempt] = []
    llm: LlmUse | None = None
    undecided: BenchmarkRecord | None = None  # The next search measures this stack further.
    needed_budget_s: int | None = None  # Judging a first edit needs this, if the budget was less.
    first_proven_s: float | None = None  # This counts from the start of the search.
    arguments: list[str] | None = None  # The gain needs these script arguments, if they changed.

    @property
    def last_run_id(self) -> str | None:
        """Return the id of the run that is the newest while this search is the latest result."""
        return self.benchmark.run_id if self.benchmark else self.after_run_id or self.profile_run_id
