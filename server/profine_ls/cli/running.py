"""Commands that run the script."""

from itertools import chain
from pathlib import Path

import click

from profine_ls.cli import console
from profine_ls.cli.options import (
    PATH,
    Common,
    ScriptCommand,
    from_here,
    with_common,
    with_run_settings,
)
from profine_ls.records.changes import ChangeManifest
from profine_ls.report import terminal
from profine_ls.settings.project import RunSettings
from profine_ls.workflows import benchmark, optimize, profile
from profine_ls.workflows.measurements import Measurements

_TOLERANCE = click.FloatRange(min=0, max=1e9)


@click.command("profile", cls=ScriptCommand)
@click.argument("script", type=PATH)
@with_run_settings
@with_common
def profile_command(script: Path, settings: RunSettings, common: Common) -> None:
    """Run the script and show what each line costs."""
    with console.progress(common) as observer:
        context, path = common.for_script(script, observer)
        record = profile.profile(context, path, from_here(settings, context, path))
    sources = Measurements.of(context.store, record).snapshot
    console.show(common, record, terminal.profile(record, sources))


@click.command("benchmark", cls=ScriptCommand)
@click.argument("script", type=PATH)
@click.option("--optimized", type=PATH, help="A file to run in the script's place.")
@click.option("--edit-dir", type=PATH, help="A folder that `edit` wrote.")
@click.option("--rtol", type=_TOLERANCE, help="Relative tolerance for losses [0.01].")
@click.option("--atol", type=_TOLERANCE, help="Absolute tolerance for losses [0.0001].")
@with_run_settings
@with_common
def benchmark_command(
    script: Path,
    optimized: Path | None,
    edit_dir: Path | None,
    rtol: float | None,
    atol: float | None,
    settings: RunSettings,
    common: Common,
) -> None:
    """Show whether an edit is faster and trains the same.

    By default it tests the pending edit; without one, your own changes since the last run.
    """
    with console.progress(common) as observer:
        context, path = common.for_script(script, observer)
        sides = benchmark.choose_sides(context, path, optimized, edit_dir)
        settings = from_here(settings, context, path)
        record = benchmark.benchmark(context, path, sides, settings, rtol, atol)
    console.show(common, record, terminal.benchmark(record))


@click.command("optimize", cls=ScriptCommand)
@click.argument("script", type=PATH)
@click.option(
    "--budget",
    type=click.FloatRange(min=0),
    default=optimize.DEFAULT_BUDGET_S,
    metavar="SECONDS",
    help="Start no new trial after this long [600].",
)
@click.option("--apply", is_flag=True, help="Write the kept edits to your files.")
@with_run_settings
@with_common
def optimize_command(
    script: Path, budget: float, apply: bool, settings: RunSettings, common: Common
) -> None:
    """Profile, try the suggestions, and keep those that are faster and train the same."""
    with console.progress(common) as observer:
        context, path = common.for_script(script, observer)
        result = optimize.optimize(context, path, from_here(settings, context, path), budget)
    record = optimize.apply(context, result) if apply else result.record
    sources = Measurements.of(context.store, result.profile).snapshot
    folder = console.short_path(context.store.folder_of(ChangeManifest))
    view = chain(terminal.profile(result.profile, sources), [""], terminal.optimize(record, folder))
    console.show(common, record, view)
