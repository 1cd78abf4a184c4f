"""The `report` and `doctor` commands."""

from pathlib import Path

import click

from profine_ls.cli import console
from profine_ls.cli.options import Common, interpreter_path, with_common
from profine_ls.records.base import Record
from profine_ls.report import sentences
from profine_ls.report.terminal import plain
from profine_ls.settings.project import run_settings
from profine_ls.workflows import reporting
from profine_ls.workflows.context import Context
from profine_ls.workflows.doctor import doctor

_STYLES = {"ok": "", "absent": "yellow", "broken": "bold red"}


class WrittenReport(Record):
    verdict: str
    html: str
    markdown: str


@click.command("report")
@with_common
def report_command(common: Common) -> None:
    """Write the latest results as an offline HTML page, and as Markdown."""
    report = reporting.latest_report(common.store)
    html, markdown = map(console.short_path, reporting.write_report(common.store, report))
    view = [plain(report.verdict, "bold"), plain(f"Wrote {html} and {markdown}.")]
    console.show(common, WrittenReport(verdict=report.verdict, html=html, markdown=markdown), view)


@click.command("doctor")
@click.option("--python", help="The interpreter that runs your scripts.")
@with_common
def doctor_command(python: str | None, common: Common) -> None:
    """Check the interpreter, torch, the GPU, the compiler and Modal."""
    context = Context(common.project_around(Path.cwd()), common.store)
    record = doctor(context, run_settings(python=interpreter_path(python)))
    view = (plain(sentences.check_result(check), _STYLES[check.status]) for check in record.checks)
    console.show(common, record, view)
