"""What Profine concludes from the code and from a profile."""

from typing import Literal

from pydantic import Field

from profine_ls.probe.wire.results import Observed
from profine_ls.records.base import EditClass, Location, Model, Record, ScriptRecord
from profine_ls.records.changes import SkippedEdit
from profine_ls.records.llm import Explanation, HotSpot, LlmPart, LlmUse
from profine_ls.records.profile import MIN_OUTSIDE_SHARE, Bound
from profine_ls.records.reasons import Reason


class Component(Location):
    name: str
    options: dict[str, str] = {}  # These are the keyword arguments, as written.
    confirmed: bool | None = None  # This says whether the last profile used it, if that is known.


class ArchitectureRecord(ScriptRecord):
    files: list[str]
    training_loops: list[Location]
    models: list[Component]
    optimizers: list[Component]
    loaders: list[Component]
    precision: list[Component]
    distributed: list[Component]
    compilation: list[Component]
    observed: Observed | None = None
    llm_parts: list[LlmPart] = []  # An LLM found these parts, which static analysis missed.
    llm: LlmUse | None = None

    @property
    def components(self) -> dict[str, list[Component]]:
        return {
            "model": self.models,
            "optimizer": self.optimizers,
            "loader": self.loaders,
            "precision": self.precision,
            "distributed": self.distributed,
            "compilation": self.compilation,
        }


class Bottleneck(Location):
    share: float
    cost_ms: float
    reason: str


class Limit(Model):
    bound: Bound
    share: float
    max_saving_ms: float  # Removing the limit altogether would save this per step.
    evidence: list[str]
    lines: list[Location]


class BottleneckReport(ScriptRecord):
    run_id: str
    bound: Bound | None
    summary: str
    limits: list[Limit]  # The largest comes first.
    bottlenecks: list[Bottleneck]
    llm_explanation: Explanation | None = None
    llm: LlmUse | None = None


# A finding is a slowdown in the code, a switch that is off, or an alternative shown on request.
Level = Literal["warning", "suggestion", "on_request"]


# `check --fix` applies the first, `--unsafe-fixes` adds the second, and the third is benchmarked.
FixLevel = Literal["safe", "unsafe", "needs_proof"]


class FindingEntry(Location):
    rule: str
    column: int  # Columns count from 1.
    message: str
    fixable: bool
    edit_class: EditClass
    level: Level = "warning"
    fix_level: FixLevel | None = None  # This is None if there is no fix.
    obstacle: Reason | None = None  # This says why there is no fix, unless it is plain advice.


class HintEntry(Location):
    message: str


class CheckRecord(Record):
    findings: list[FindingEntry]
    hints: list[HintEntry] = []  # These offer a profile, and are no findings.
    need_profile: list[str] = []  # These rules were named, but no stored profile covers the files.
    fixed: list[FindingEntry] = []
    diff: str | None = None
    patch: bytes = Field(b"", exclude=True)  # This is the diff for `git apply`.
    errors: list[str] = []


class Suggestion(Model):
    rank: int
    rule: str
    title: str
    explanation: str
    edit_class: EditClass
    fixable: bool
    # The affected lines cost this, which bounds the gain. Both are None without a profile.
    share: float | None
    cost_ms: float | None
    no_effect: str | None  # This says why the edit cannot help on the profiled machine.
    findings: list[FindingEntry]
    level: Level = "warning"
    whole_step: bool = False  # The cost is the time that it can act on, not that of its lines.
    always_listed: bool = False  # A main switch is shown whatever its level.
    rank_by_cost: int | None = None  # This is set if an LLM chose `rank`.
    llm_reason: str | None = None
    no_effect_cause: Reason | None = None
    is_small: bool = False  # Its lines cost too little to be shown by default.
    setup_s: float = 0.0  # Its fix adds this time before the first step.
    against_prefs: bool = False  # An LLM judged that the user's preferences rule it out.
    changes_arguments: bool = False  # It edits the script's arguments, and not a file.
    run_share: float | None = None  # This is like `share`, but of the whole run if that is known.
    outside_share: float = 0.0  # This part of `run_share` is in the start-up or between the steps.

    @property
    def acts_outside(self) -> bool:
        """Return whether it is to be judged by the whole run, since the step shows too little."""
        return self.outside_share >= max(MIN_OUTSIDE_SHARE, (self.run_share or 0.0) / 2)

    @property
    def judged_share(self) -> float | None:
        return self.run_share if self.acts_outside else self.share

    @property
    def can_be_tried(self) -> bool:
        return self.fixable or self.changes_arguments


class SuggestionReport(ScriptRecord):
    run_id: str | None
    suggestions: list[Suggestion]
    not_suggested: list[SkippedEdit] = []  # These main switches have no finding.
    hot_spots: list[HotSpot] = []  # An LLM may rewrite these. Without one, there are none.
    llm: LlmUse | None = None
    whole: str = "step"  # The suggestions' `run_share` is a share of this.
