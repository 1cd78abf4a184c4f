"""Finds the lines behind a slowdown, with a short profile of each side."""

from profine_ls.comparison.lines import compared_lines, scaled_to, to_blame
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.launcher import Launcher
from profine_ls.measure.profiles.profiling import rough_profile
from profine_ls.measure.versions import with_files_of_run
from profine_ls.records.changes import BenchmarkRecord
from profine_ls.source.versions import Version


def with_slower_lines(
    launcher: Launcher, record: BenchmarkRecord, baseline: Version, candidate: Version
) -> BenchmarkRecord:
    """Add the lines that got slower to the record. The verdict stands if a profile fails."""
    assert record.baseline.step_ms and record.candidate.step_ms
    before_ms, after_ms = record.baseline.step_ms.mean, record.candidate.step_ms.mean
    try:
        before = scaled_to(rough_profile(launcher, baseline, before_ms / 1000), before_ms)
        after = scaled_to(rough_profile(launcher, candidate, after_ms / 1000), after_ms)
    except ProfineError as error:
        warning = f"The lines that got slower are unknown, because a profile failed: {error}"
        return record.model_copy(update={"warnings": [*record.warnings, warning]})
    old = with_files_of_run(launcher.context, baseline, (cost.file for cost in before)).files
    new = with_files_of_run(launcher.context, candidate, (cost.file for cost in after)).files
    lines = to_blame(list(compared_lines(before, after, old, new)), after_ms - before_ms)
    spent = launcher.spent_dollars
    return record.model_copy(update={"slower_lines": lines, "spent_dollars": spent})
