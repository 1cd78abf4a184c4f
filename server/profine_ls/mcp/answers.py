"""What the tools return: the part of a record that decides an agent's next step."""

from typing import Literal

from pydantic import Field

from profine_ls.records.analysis import BottleneckReport, CheckRecord, FixLevel
from profine_ls.records.base import Model
from profine_ls.records.changes import BenchmarkRecord, Ending, OptimizeRecord, Speedup, Verdict
from profine_ls.records.profile import Bound
from profine_ls.report import gate, sentences
from profine_ls.report.profile_view import ProfileView

_MAX_FINDINGS = 30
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
    ms: float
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
            ms=round(cost.cost_ms, 3),
            share=round(cost.share, 3),
        )
        for cost in view.hot_lines
    ]
    return Profiled(
        summary=view.summary,
        run_id=record.run_id,
        device=sentences.machine(record),
        step_ms=round(record.step_ms.median, 3),
        bound=limits.bound,
        lines=lines,
        notes=[*(f"{note.label}: {note}" for note in view.notes), *record.warnings, *notices],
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
        speedup=None if sameness.status == "different" else _rounded(record.speedup),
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
        speedup=_rounded(record.benchmark.speedup) if record.benchmark else None,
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
