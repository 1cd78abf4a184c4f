"""What the tools return: the part of a record that decides an agent's next step."""

from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

from pydantic import ConfigDict, Field, RootModel

from profine_ls.measure.shadows.shadowing import Shadowing
from profine_ls.records.analysis import BottleneckReport, CheckRecord, FixLevel
from profine_ls.records.base import Model
from profine_ls.records.changes import BenchmarkRecord, Ending, OptimizeRecord, Speedup, Verdict
from profine_ls.records.profile import Bound, LineCost, hot_lines
from profine_ls.report import gate, sentences
from profine_ls.report.facts import training_facts
from profine_ls.report.profile_view import ProfileView
from profine_ls.report.reasons import sentence
from profine_ls.stages.shadow import HotFunction

AnswerT = TypeVar("AnswerT")

_MAX_FINDINGS, _MAX_LINES = 30, 4
_MAX_SOURCE, _MAX_DIFF = 160, 6_000  # These count characters.


class Finding(Model):
    place: str
    rule: str
    message: str
    fix: FixLevel | None


class Checked(Model):
    count: int
    findings: list[Finding] = Field(description=f"The first {_MAX_FINDINGS}, warnings first.")
    hints: list[str]
    fixed: int
    errors: list[str]


class HotLine(Model):
    place: str
    source: str
    ms: float = Field(description="Its cost in a step.")
    share: float


class Profiled(Model):
    summary: str
    run_id: str
    device: str
    step_ms: float
    bound: Bound | None = Field(description="What limits the step.")
    lines: list[HotLine]
    notes: list[str]


class SlowerLine(Model):
    place: str
    source: str
    added_ms: float


class Benchmarked(Model):
    summary: str
    verdict: Verdict
    baseline: str = Field(description="What the current code was compared with.")
    speedup: Speedup | None = Field(description="Above 1 is faster. Null if incorrect or untimed.")
    training: Literal["same", "different", "unknown"]
    difference_at: str | None
    never_ran: str | None = Field(description="What the check of the training did not reach.")
    slower_lines: list[SlowerLine]
    notes: list[str]


class Optimized(Model):
    summary: str
    ending: Ending
    speedup: Speedup | None
    kept: list[str]
    left_out: list[str]
    applied: bool
    diff: str | None = Field(description="Null if it is long. Then read `patch`.")
    patch: str | None = Field(description="A file for `git apply`.")
    notes: list[str]


class HotCode(Model):
    name: str
    place: str
    share: float
    lines: list[HotLine]
    given: list[str] = Field(description="Its real arguments, attributes and globals.")
    callers: list[str]
    helpers: list[str] = Field(description="The functions and constants that it uses.")


class HotFunctions(Model):
    functions: list[HotCode]
    notes: list[str]


class Tried(Model):
    summary: str
    status: Literal["same", "same_in_distribution", "different", "unknown"]
    gain: float | None = Field(description="How much faster the calls are, not the whole step.")
    notes: list[str]


class StillRunning(Model):
    still_running: str = Field(description="What it is doing. Call `wait` for its answer.")


class Soon(RootModel[AnswerT | StillRunning], Generic[AnswerT]):
    """A tool gives its answer, or says that it needs longer."""

    model_config = ConfigDict(json_schema_extra={"type": "object"})


def hot_functions(found: Sequence[HotFunction], notices: list[str]) -> HotFunctions:
    def line_of(each: HotFunction, cost: LineCost) -> HotLine:
        source = each.region.module.source.line(cost.line)
        ms, share = round(cost.cost_ms, 3), round(cost.share, 3)
        return HotLine(place=str(cost), source=_brief(source), ms=ms, share=share)

    functions = [
        HotCode(
            name=each.region.name,
            place=each.region.module.source.place(each.region.statement.lineno),
            share=round(each.region.spot.share, 3),
            lines=[line_of(each, cost) for cost in hot_lines(each.region.costs)[:_MAX_LINES]],
            given=each.values,
            callers=list(map(str, each.callers)),
            helpers=list(map(str, each.helpers[:_MAX_FINDINGS])),
        )
        for each in found
    ]
    return HotFunctions(functions=functions, notes=notices)


def tried(shadowing: Shadowing, notices: list[str]) -> Tried:
    status, gain = shadowing.status, shadowing.gain
    found = sentence(shadowing.reason(with_values=False))
    speed = f" Its calls are {gain:.2f}× as fast." if gain else ""
    advice = "Correct it." if status == "different" else "Only `benchmark` proves an edit."
    summary = f"{status.replace('_', ' ').capitalize()}: {found}.{speed} {advice}"
    return Tried(summary=summary, status=status, gain=gain and round(gain, 2), notes=notices)


def checked(record: CheckRecord) -> Checked:
    first = sorted(record.findings, key=lambda found: found.level != "warning")[:_MAX_FINDINGS]
    findings = [
        Finding(place=str(found), rule=found.rule, message=found.message, fix=found.fix_level)
        for found in first
    ]
    return Checked(
        count=len(record.findings),
        findings=findings,
        hints=[f"{hint}: {hint.message}" for hint in record.hints[:_MAX_FINDINGS]],
        fixed=len(record.fixed),
        errors=record.errors[:_MAX_FINDINGS],
    )


def profiled(view: ProfileView, limits: BottleneckReport, notices: list[str]) -> Profiled:
    record = view.profile
    lines = [
        HotLine(
            place=str(cost),
            source=_brief(view.source_of(cost)),
            ms=round(cost.in_step.cost_ms, 3) if cost.in_step else 0.0,
            share=round(cost.share, 3),
        )
        for cost in view.hot_lines
    ]
    told = [*training_facts(record), *((note.label, note) for note in view.notes)]
    return Profiled(
        summary=view.summary,
        run_id=record.run_id,
        device=sentences.machine(record),
        step_ms=round(record.step_ms.median, 3),
        bound=limits.bound,
        lines=lines,
        notes=[*(f"{label}: {text}" for label, text in told), *record.warnings, *notices],
    )


def benchmarked(record: BenchmarkRecord, notices: list[str]) -> Benchmarked:
    sameness = record.equivalence
    never_ran = sentences.not_reached(sameness.coverage) if sameness.coverage else ""
    slower = [
        SlowerLine(place=str(line), source=_brief(line.source), added_ms=round(line.change_ms, 3))
        for line in record.slower_lines or []
    ]
    return Benchmarked(
        summary=sentences.benchmark_summary(record),
        verdict=record.verdict,
        baseline=record.baseline.name,
        speedup=None if sameness.status == "different" else _rounded(record.judged_speedup),
        training=sameness.status,
        difference_at=str(sameness.location) if sameness.location else None,
        never_ran=never_ran or None,
        slower_lines=slower,
        notes=[*gate.remarks(record), *notices],
    )


def optimized(record: OptimizeRecord, patch: str, notices: list[str]) -> Optimized:
    return Optimized(
        summary=sentences.optimize_summary(record),
        ending=record.ending,
        speedup=_rounded(record.benchmark.judged_speedup) if record.benchmark else None,
        kept=[f"{edit.rule}: {edit.title}" for edit in record.accepted],
        left_out=[f"{edit.rule}: {edit.reason}" for edit in record.rejected if edit.was_tried],
        applied=record.applied,
        diff=record.diff if len(record.diff) <= _MAX_DIFF else None,
        patch=patch if record.diff else None,
        notes=notices,
    )


def _brief(source: str) -> str:
    return source.strip()[:_MAX_SOURCE]


def _rounded(speedup: Speedup | None) -> Speedup | None:
    return speedup and Speedup(**{name: round(value, 3) for name, value in speedup})
