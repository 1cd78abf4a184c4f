"""Commands that run the script."""

from pathlib import Path

import click

from profine_ls.cli import console
from profine_ls.cli.next_actions import after_profile
from profine_ls.cli.options import PATH, Common, ScriptCommand, with_common, with_run_settings
from profine_ls.cli.targeting import Named, with_target
from profine_ls.context import Context
from profine_ls.measure.launching import machines
from profine_ls.measure.profiles.profiling import EXPECTED_S
from profine_ls.records.cloud import HardwareComparison
from profine_ls.records.profile import ProfileRecord
from profine_ls.report import money
from profine_ls.report.terminal import profile as terminal_profile
from profine_ls.settings.project import RunSettings
from profine_ls.stages import profile
from profine_ls.stages.hardware_comparison import compare_hardware
from profine_ls.stages.module_profile import profile_module
from profine_ls.store.measurements import Measurements


@click.command("profile", cls=ScriptCommand)
@click.argument("script", type=PATH)
@click.option(
    "--detail",
    type=click.Choice(["timing", "lines", "full"]),
    help="Only the step time; also host time by line; or also a trace [full].",
)
@click.option("--whole-run", is_flag=True, default=None, help="From the first line to the last.")
@click.option("--wait", type=int, help="Steps to let pass before the warm-up [0].")
@click.option("--trace-steps", type=int, help="Steps to trace [3].")
@click.option("--nvtx", is_flag=True, default=None, help="Mark lines for Nsight; take no trace.")
@click.option(
    "--xla-trace",
    type=int,
    is_flag=False,
    flag_value=1,
    metavar="",
    help="Capture XLA's own trace.",
)
@with_run_settings
@with_target
@with_common
def profile_command(
    named: Named, settings: RunSettings, dry_run: bool, yes: bool, common: Common
) -> None:
    """Run the script and show what each line costs. Several presets give a table.

    SCRIPT may also be one module, as in model.py:Attention, or a YAML file that describes one.
    """
    if dry_run:
        return describe_dry_run(common, named.file, settings, EXPECTED_S)
    record: ProfileRecord | HardwareComparison
    with console.script_run(common, named.file, settings, yes) as (context, path, settings):
        chosen = context.settings.for_script(path).overridden_by(settings)

        def measure(where: Context, how: RunSettings) -> ProfileRecord:
            if named.name is None:
                return profile.profile(where, path, how)
            return profile_module(where, path, named.name, how, named.given)

        if len(machines.preset_names(chosen)) > 1:
            record = compare_hardware(context, path, settings, measure)
        else:
            record = measure(context, settings)
    if isinstance(record, HardwareComparison):
        return console.show(common, record, money.hardware_table(record))
    sources = Measurements.of(context.store, record).snapshot
    then = after_profile(record, named.file, settings)
    view = terminal_profile.profile(record, sources, then, common.verbose)
    return console.show(common, record, view)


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
