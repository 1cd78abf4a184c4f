"""The `report` and `doctor` commands."""

from pathlib import Path
from typing import Any, get_args

import click

from profine_ls.cli import console
from profine_ls.cli.options import Common, interpreter_path, with_common
from profine_ls.errors import ProfineError
from profine_ls.records.base import Record
from profine_ls.records.views import ViewName, ViewRecord
from profine_ls.report import sentences
from profine_ls.report.contents import Report
from profine_ls.report.terminal.stages import plain
from profine_ls.report.views.tables import Grouping, Options, text_lines
from profine_ls.settings.project import run_settings
from profine_ls.stages.doctor import doctor
from profine_ls.store import reporting
from profine_ls.store.exports import EXPORTS, export

_STYLES = {"ok": "", "absent": "yellow", "broken": "bold red"}


class WrittenReport(Record):
    verdict: str
    html: str
    markdown: str


class Exported(Record):
    files: list[str]


@click.command("report")
@click.option("--run", metavar="ID", help="A stored run, in place of the latest results.")
@click.option("--view", type=click.Choice(get_args(ViewName)), help="Print one view of a profile.")
@click.option("--sort", metavar="COLUMN", help="Such as total, own, calls, flops, memory or name.")
@click.option("--limit", type=click.IntRange(min=0), help="Rows to show; 0 for all [25].")
@click.option("--group-by", type=click.Choice(get_args(Grouping)), help="For operators [name].")
@click.option("--match", metavar="TEXT", help="Only what has this in its name or file.")
@click.option("--rank", type=click.IntRange(min=0), help="The rank to view or export.")
@click.option(
    "--export",
    "exports",
    multiple=True,
    type=click.Choice([*EXPORTS, "all"]),
    help="Write files for other tools, for each rank.",
)
@with_common
def report_command(
    run: str | None,
    view: ViewName | None,
    rank: int | None,
    exports: tuple[str, ...],
    common: Common,
    **wishes: Any,
) -> None:
    """Write the latest results as an offline HTML page and as Markdown, or one view or export."""
    store, given = common.store, {key: own for key, own in wishes.items() if own is not None}
    if view and exports:
        raise ProfineError("Give either --view or --export.")
    if not view and (given or (rank is not None and not exports)):
        raise ProfineError(f"--{next(iter(given), 'rank').replace('_', '-')} needs --view.")
    latest = reporting.latest_profile_report if view or exports else reporting.latest_report
    report = latest(store) if run is None else reporting.report_of(store, run)
    if view:
        _show_view(common, *reporting.write_view(store, report, view, Options(**given), rank))
    elif exports:
        kinds = None if "all" in exports else [kind for kind in EXPORTS if kind in exports]
        files = list(map(console.short_path, export(store, report, kinds, rank)))
        console.show(common, Exported(files=files), (plain(f"Wrote {file}.") for file in files))
    else:
        _show_pages(common, report)


def _show_view(common: Common, view: ViewRecord, path: Path) -> None:
    lines = [plain(line, "bold" if is_heading else "") for line, is_heading in text_lines(view)]
    console.show(common, view, [*lines, "", plain(f"Saved as {console.short_path(path)}.", "dim")])


def _show_pages(common: Common, report: Report) -> None:
    html, markdown = map(console.short_path, reporting.write_report(common.store, report))
    view = [plain(report.verdict, "bold"), plain(f"Wrote {html} and {markdown}.")]
    console.show(common, WrittenReport(verdict=report.verdict, html=html, markdown=markdown), view)


@click.command("doctor")
@click.option("--python", help="The interpreter that runs your scripts.")
@click.option("--hardware", help="A host to check in place of this machine: ssh:HOST, or slurm.")
@with_common
def doctor_command(python: str | None, hardware: str | None, common: Common) -> None:
    """Check the machine, its interpreter, torch, the GPU, the compiler, Modal and the LLM."""
    context = common.context(common.project_around(Path.cwd()))
    record = doctor(context, run_settings(python=interpreter_path(python), hardware=hardware))
    view = (plain(sentences.check_result(check), _STYLES[check.status]) for check in record.checks)
    console.show(common, record, view)
