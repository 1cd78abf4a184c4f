"""What Profine concludes from the code and from a profile."""

from typing import Literal

from profine_ls.probe.wire.results import Observed
from profine_ls.records.base import EditClass, Location, Model, Record, ScriptRecord
from profine_ls.records.changes import SkippedEdit
from profine_ls.records.llm import Explanation, HotSpot, LlmPart, LlmUse
from profine_ls.records.profile import Bound
from profine_ls.records.reasons import Reason


class Component(Location):
    name: str
    options: dict[str, str] = {}  # keyword arguments, as written
    confirmed: bool | None = None  # whether the last profile used it; None if it cannot tell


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
    llm_parts: list[LlmPart] = []  # what extraction missed, by an LLM's reading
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
    max_saving_ms: float  # per step, if it were removed altogether
    evidence: list[str]
    lines: list[Location]


class BottleneckReport(ScriptRecord):
    run_id: str
    bound: Bound | None
    summary: str
    limits: list[Limit]  # largest first
    bottlenecks: list[Bottleneck]
    llm_explanation: Explanation | None = None
    llm: LlmUse | None = None


# A slowdown in the code; a switch that is off; an alternative that is shown only when asked for.
Level = Literal["warning", "suggestion", "on_request"]


# `check --fix` applies the first, `--unsafe-fixes` adds the second, and the third is benchmarked.
FixLevel = Literal["safe", "unsafe", "needs_proof"]


class FindingEntry(Location):
    rule: str
    column: int  # from 1
    message: str
    fixable: bool
    edit_class: EditClass
    level: Level = "warning"
    fix_level: FixLevel | None = None  # None without a fix
    obstacle: Reason | None = None  # why there is none, unless it is plain advice


class HintEntry(Location):
    message: str


class CheckRecord(Record):
    findings: list[FindingEntry]
    hints: list[HintEntry] = []  # These offer a profile, and are no findings.
    need_profile: list[str] = []  # These rules were named, but no stored profile covers the files.
    fixed: list[FindingEntry] = []
    diff: str | None = None
    errors: list[str] = []


class Suggestion(Model):
    rank: int
    rule: str
    title: str
    explanation: str
    edit_class: EditClass
    fixable: bool
    # What the affected lines cost today, which bounds the gain. None without a profile.
    share: float | None
    cost_ms: float | None
    no_effect: str | None  # why the edit cannot help on the profiled machine
    findings: list[FindingEntry]
    level: Level = "warning"
    whole_step: bool = False  # the cost is not that of lines, but of the time that it can act on
    always_listed: bool = False  # a main switch, which is shown whatever its level
    rank_by_cost: int | None = None  # set if an LLM chose `rank`
    llm_reason: str | None = None
    no_effect_cause: Reason | None = None
    is_small: bool = False  # its lines cost too little to be shown by default
    setup_s: float = 0.0  # what its fix adds before the first step
    against_prefs: bool = False  # by an LLM's reading of them
    changes_arguments: bool = False  # its edit is to the script's arguments, and not to a file

    @property
    def can_be_tried(self) -> bool:
        return self.fixable or self.changes_arguments


class SuggestionReport(ScriptRecord):
    run_id: str | None
    suggestions: list[Suggestion]
    not_suggested: list[SkippedEdit] = []  # the main switches that have no finding
    hot_spots: list[HotSpot] = []  # for an LLM to rewrite; empty without one
    llm: LlmUse | None = None
