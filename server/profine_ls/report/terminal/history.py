"""Stored runs, comparisons of lines and a gate's decision as terminal output."""

import shlex
from collections.abc import Sequence

from rich.table import Table

from profine_ls.records.changes import BenchmarkRecord
from profine_ls.records.run_comparison import ComparedLine, RunComparison, RunList
from profine_ls.report import gate, run_comparison
from profine_ls.report.terminal.stages import Output, diff, new_table, plain


def runs(record: RunList) -> Output:
    table = new_table("Run", "What", "Result", "Command")
    for listed in record.runs:
        run = listed.run
        command = shlex.join([run_comparison.subject_of(run), *run.arguments])
        table.add_row(*map(plain, (run.id, run_comparison.run_name(run), listed.result, command)))
    yield table if table.rows else plain("No run is stored. `profine profile SCRIPT` makes one.")


def comparison(record: RunComparison) -> Output:
    yield plain(run_comparison.headline(record), "bold")
    table = new_table("", "Before", "After")
    table.add_row("Run", plain(record.before.run.id), plain(record.after.run.id))
    for row in run_comparison.facts(record):
        table.add_row(*map(plain, row))
    yield table
    if record.lines:
        yield from ("", _lines(record.lines))
    if record.diff:
        yield from ("", diff(record.diff))
    yield plain(
        "These runs did not take turns, so this is no verdict. `benchmark` gives one.", "dim"
    )


def slowdown_and_gate(record: BenchmarkRecord) -> Output:
    if record.slower_lines:
        yield from ("", plain("The lines that got slower", "bold"), _lines(record.slower_lines))
    yield from (plain(remark, "yellow") for remark in gate.remarks(record))
    if result := record.gate:
        yield plain(gate.decision(record, result), "bold green" if result.passed else "bold red")


def _lines(lines: Sequence[ComparedLine]) -> Table:
    table = new_table(*gate.LINE_HEADERS, right_aligned=gate.LINE_HEADERS[1:-1])
    for line in lines:
        table.add_row(*map(plain, gate.line_cells(line)))
    return table
