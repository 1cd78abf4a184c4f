"""A gate's decision, and the lines behind a slowdown, in words."""

from collections.abc import Iterator

from profine_ls.records.changes import BenchmarkRecord, GateCondition, GateResult, Speedup
from profine_ls.records.run_comparison import ComparedLine
from profine_ls.report.sentences import milliseconds

LINE_HEADERS = ("Line", "Before", "After", "Change", "Source")
_SPREAD = "No single line accounts for the slowdown."
_MORE_TIME = " (a larger --budget would make sure)"


def decision(record: BenchmarkRecord, gate: GateResult) -> str:
    if not gate.passed:
        return f"The gate failed: {_findings(record, gate, gate.failed_on)}."
    if gate.tolerated:
        return f"The gate passed, although {_findings(record, gate, gate.tolerated)}."
    if gate.max_slowdown is not None:
        return f"The gate passed: the step is not over {gate.max_slowdown:g}% slower."
    return "The gate passed."


def remarks(record: BenchmarkRecord) -> Iterator[str]:
    if record.slower_lines == []:
        yield _SPREAD
    yield from record.warnings


def line_cells(line: ComparedLine) -> tuple[str, ...]:
    return (
        str(line),
        "new" if line.before_ms is None else milliseconds(line.before_ms),
        "gone" if line.after_ms is None else milliseconds(line.after_ms),
        ("-" if line.change_ms < 0 else "+") + milliseconds(abs(line.change_ms)),
        line.source,
    )


def _findings(record: BenchmarkRecord, gate: GateResult, found: list[GateCondition]) -> str:
    is_unknown = record.equivalence.status == "unknown"
    unknown = "it is unknown whether it trains the same" if is_unknown else None
    clauses: dict[GateCondition, str] = {"incorrect": unknown or "the training changed"}
    if record.speedup:
        clauses |= _timing_findings(record.speedup, gate)
    if unknown:
        clauses["inconclusive"] = unknown
    return "; ".join(dict.fromkeys(clauses[name] for name in found))


def _timing_findings(speedup: Speedup, gate: GateResult) -> dict[GateCondition, str]:
    limit = "" if gate.max_slowdown is None else f", and {gate.max_slowdown:g}% is allowed"
    most = 1 / speedup.low - 1
    risk = f", and the step may take up to {most:.0%} longer" if most >= 0.01 else ""
    longer = f"takes {1 / speedup.estimate - 1:.0%} longer{limit}"
    is_proven = speedup.high < 1
    return {
        "slower": f"the step {longer}" if is_proven else f"the step probably {longer}{_MORE_TIME}",
        "inconclusive": f"the timing is undecided{risk}",
    }
