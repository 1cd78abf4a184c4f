"""Commands that run the script."""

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
from profine_ls.records.cloud import HardwareComparison
from profine_ls.report import money, terminal_profile
from profine_ls.settings.project import RunSettings
from profine_ls.workflows import machines, profile
from profine_ls.workflows.context import Context
from profine_ls.workflows.hardware_comparison import compare_hardware
from profine_ls.workflows.measurements import Measurements


@click.command("profile", cls=ScriptCommand)
@click.argument("script", type=PATH)
@with_run_settings
@with_common
def profile_command(
    script: Path, settings: RunSettings, dry_run: bool, yes: bool, common: Common
) -> None:
    """Run the script and show what each line costs. Several presets give a table."""
    if dry_run:
        return describe_dry_run(common, script, settings, profile.EXPECTED_S)
    with console.progress(common, yes) as observer:
        context, path = common.for_script(script, observer)
        settings = from_here(settings, context, path)
        chosen = context.settings.for_script(path).overridden_by(settings)
        stage = compare_hardware if len(machines.preset_names(chosen)) > 1 else profile.profile
        record = stage(context, path, settings)
    if isinstance(record, HardwareComparison):
        return console.show(common, record, money.hardware_table(record))
    sources = Measurements.of(context.store, record).snapshot
    return console.show(common, record, terminal_profile.profile(record, sources))


@click.command("sandboxes")
@click.option("--stop", is_flag=True, help="End them all.")
@with_common
def sandboxes_command(stop: bool, common: Common) -> None:
    """List Profine's running Modal Sandboxes."""
    record = machines.sandboxes(Context(common.project_around(Path.cwd()), common.store), stop)
    console.show(common, record, money.sandboxes(record))


def describe_dry_run(
    common: Common, script: Path, settings: RunSettings, work_s: float, count: int = 1
) -> None:
    record = machines.dry_run(*common.for_script(script), settings, work_s, count)
    console.show(common, record, money.dry_run(record))
