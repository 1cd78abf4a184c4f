"""Edits, and the proof of what they do."""

from typing import Literal

from profine_ls.records.base import EditClass, Model, ScriptRecord
from profine_ls.records.probe import Environment
from profine_ls.records.profile import StepTime


class AppliedEdit(Model):
    rule: str
    title: str
    edit_class: EditClass
    files: list[str]


class SkippedEdit(Model):
    rule: str
    reason: str


class ChangeManifest(ScriptRecord):
    applied: list[AppliedEdit]
    skipped: list[SkippedEdit]
    files: list[str]
    # SHA-256 of the script and of each changed file, as they were before the edits.
    original_digests: dict[str, str]
    diff: str


class Speedup(Model):
    estimate: float
    low: float
    high: float


class Equivalence(Model):
    status: Literal["same", "different", "unknown"]
    reasons: list[str]
    tolerance_class: EditClass


class Side(Model):
    name: str
    step_ms: StepTime
    losses: list[float | None]
    peak_memory_bytes: int | None


Verdict = Literal["faster", "slower", "no_change", "incorrect", "inconclusive"]


class BenchmarkRecord(ScriptRecord):
    verdict: Verdict
    speedup: Speedup
    equivalence: Equivalence
    confidence: float
    pairs: int
    timed_steps: int  # in each run
    interleaving: Literal["blocks", "runs"]
    baseline: Side
    candidate: Side
    hardware: str
    environment: Environment
    diff: str


class AcceptedEdit(AppliedEdit):
    speedup: Speedup  # over the edits accepted before it


class RejectedEdit(SkippedEdit):
    verdict: Verdict | None = None  # None if it was not benchmarked
    speedup: Speedup | None = None


class OptimizeRecord(ScriptRecord):
    accepted: list[AcceptedEdit]
    rejected: list[RejectedEdit]
    benchmark: BenchmarkRecord | None
    diff: str
    applied: bool = False
