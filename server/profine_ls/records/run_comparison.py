"""Two stored runs side by side."""

from profine_ls.records.base import Location, Model, Record
from profine_ls.records.profile import StepTime
from profine_ls.records.runs import RunRecord


class ComparedRun(Model):
    run: RunRecord
    step_ms: StepTime
    is_search: bool = False  # The figures are those of the code that `optimize` kept.
    is_traced: bool = False  # The step was timed under the profiler.
    peak_bytes: int | None


class ComparedLine(Location):
    """A compared line is located in the later run's code, unless it is gone from there."""

    source: str
    before_ms: float | None  # This is None if the line is new.
    after_ms: float | None  # This is None if the line is gone.

    @property
    def change_ms(self) -> float:
        return (self.after_ms or 0) - (self.before_ms or 0)


class ListedRun(Model):
    run: RunRecord
    result: str  # This is a few words for people to read.
    step_ms: StepTime | None  # This is None for a sweep or a damaged record.


class RunList(Record):
    runs: list[ListedRun]  # The newest comes first.


class RunComparison(Record):
    before: ComparedRun
    after: ComparedRun
    lines: list[ComparedLine]  # The largest change comes first. Both runs must have line costs.
    diff: str | None  # This is None for different scripts.
