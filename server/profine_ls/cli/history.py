"""The `runs`, `compare` and `accept` commands."""

from pathlib import Path

import click

from profine_ls.cli import console
from profine_ls.cli.options import PATH, Common, with_common
from profine_ls.report.run_comparison import code_of
from profine_ls.report.terminal import history as terminal
from profine_ls.report.terminal.stages import plain
from profine_ls.store.history import past_run
from profine_ls.store.run_comparison import compare_runs, list_runs, run_named


@click.command("runs")
@click.argument("script", type=PATH, required=False)
@with_common
def runs_command(script: Path | None, common: Common) -> None:
    """List the stored runs, newest first."""
    path = common.project_around(script).relative(script) if script else None
    record = list_runs(common.store, path)
    console.show(common, record, terminal.runs(record))


@click.command("compare")
@click.argument("runs", nargs=2, metavar="RUN RUN")
@with_common
def compare_command(runs: tuple[str, str], common: Common) -> None:
    """Show two stored runs side by side, line by line.

    RUN is an id that `runs` lists, or its beginning or end.
    """
    record = compare_runs(common.store, *(run_named(common.store, name) for name in runs))
    console.show(common, record, terminal.comparison(record))


@click.command("accept")
@click.argument("run")
@with_common
def accept_command(run: str, common: Common) -> None:
    """Make a stored run's code the baseline, although it trains differently."""
    stored = past_run(common.store, run_named(common.store, run)).run
    record = common.store.accept(stored)
    done = f"The baseline of {stored.script} is now {code_of(stored)}."
    console.show(common, record, [plain(done)])
