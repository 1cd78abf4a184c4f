"""A sweep as terminal output."""

from rich.table import Table

from profine_ls.records.sweep import SweepRecord
from profine_ls.report import sentences, sweeps
from profine_ls.report.terminal.stages import Output, new_table, plain


def sweep(record: SweepRecord) -> Output:
    subject = record.target.label if record.target else record.script
    yield plain(f"{subject} on the {sentences.device(record.environment)}")
    headers = sweeps.headers(record)
    table = new_table(*headers, "", right_aligned=headers[1:])
    table.columns[0].header = plain(headers[0])
    for row in record.rows:
        cells = sweeps.cells(record, row)
        cells += [""] * (len(headers) - len(cells))
        style = "bold green" if row.best else "yellow" if sweeps.is_doubtful(row) else ""
        table.add_row(
            *map(plain, cells), plain("failed" if row.error else sweeps.remark(row)), style=style
        )
    yield table
    yield from (
        plain(f"{sweeps.label(record, row)}: {row.error}", "yellow")
        for row in record.rows
        if row.error
    )
    facts = Table.grid(padding=(0, 2))
    for label, text in sweeps.facts(record):
        facts.add_row(plain(label, "dim"), plain(text))
    yield from ("", facts) if facts.rows else ()
    yield from (plain(warning, "yellow") for warning in record.warnings)
    yield from ("", plain(sweeps.summary(record), "bold"))
