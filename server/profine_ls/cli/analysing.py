"""Commands that only read code and records."""

from pathlib import Path

import click

from profine_ls.assist.explaining import explain_line
from profine_ls.assist.tasks import line_rule, place_named
from profine_ls.cli import console
from profine_ls.cli.next_actions import REPORT
from profine_ls.cli.options import PATH, Common, line_in, with_common
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.records.analysis import ArchitectureRecord, BottleneckReport, SuggestionReport
from profine_ls.records.base import ScriptRecord
from profine_ls.records.changes import ChangeManifest
from profine_ls.records.llm import LineExplanation
from profine_ls.records.profile import ProfileRecord
from profine_ls.report.terminal import profile as terminal_profile
from profine_ls.report.terminal import stages as terminal
from profine_ls.stages import edit
from profine_ls.stages.import_trace import import_trace
from profine_ls.stages.interpret import interpret
from profine_ls.stages.read import read
from profine_ls.stages.suggest import suggest
from profine_ls.store.folder import Store
from profine_ls.store.measurements import Measurements, latest_measurements

_PROFILE_DIR = click.option("--profile-dir", type=PATH, help="A folder that `profile` wrote.")


@click.command("read")
@click.argument("script", type=PATH)
@with_common
def read_command(script: Path, common: Common) -> None:
    """List the script's models, optimizers, loaders and loops."""
    with console.progress(common) as ui:
        record = read(*common.for_script(script, ui))
    console.show(common, record, terminal.architecture(record))


@click.command("import-trace")
@click.argument("file", type=PATH)
@with_common
def import_trace_command(file: Path, common: Common) -> None:
    """Make a profile from a torch.profiler Chrome trace."""
    context = Context(common.project_around(Path.cwd()), common.store)
    record = import_trace(context, file)
    sources = Measurements.of(context.store, record).snapshot
    console.show(common, record, terminal_profile.profile(record, sources, REPORT, common.verbose))


@click.command("interpret")
@_PROFILE_DIR
@click.option("--line", metavar="FILE:LINE", help="Have the LLM explain this line alone.")
@with_common
def interpret_command(profile_dir: Path | None, line: str | None, common: Common) -> None:
    """Say what limits the step."""
    if line and profile_dir:
        raise click.UsageError("Give either --line or --profile-dir.")
    folder = profile_dir or common.store.folder_of(ProfileRecord)
    profile = common.store.load(ProfileRecord, folder)
    with console.progress(common) as ui:
        context = common.for_record(profile, folder, ui)
        record: LineExplanation | BottleneckReport
        if line:
            record = explain_line(context, line_in(context.project, line))
        else:
            record = interpret(context, profile, Store(folder.resolve().parent))
    if isinstance(record, LineExplanation):
        return console.show(common, record, terminal.line_explanation(record))
    return console.show(common, record, terminal.bottlenecks(record))


@click.command("suggest")
@click.option("--interpret-dir", type=PATH, help="A folder that `interpret` wrote.")
@click.option("--arch-dir", type=PATH, help="A folder that `read` wrote.")
@_PROFILE_DIR
@with_common
def suggest_command(
    interpret_dir: Path | None, arch_dir: Path | None, profile_dir: Path | None, common: Common
) -> None:
    """Rank the optimizations that apply by what their lines cost."""
    store = common.store
    folders: dict[type[ScriptRecord], Path | None] = {
        ProfileRecord: profile_dir,
        BottleneckReport: interpret_dir,
        ArchitectureRecord: arch_dir,
    }
    given = [(kind, folder) for kind, folder in folders.items() if folder]
    if not given:
        kind = next((kind for kind in folders if store.has(kind)), ProfileRecord)
        given = [(kind, store.folder_of(kind))]
    records = [store.load(kind, folder) for kind, folder in given]
    scripts = sorted({record.script for record in records if record.script})
    if not scripts:
        raise ProfineError("The profile names no script. Import the trace again with --root.")
    if len(scripts) > 1:
        raise ProfineError(f"These records are for different scripts: {', '.join(scripts)}.")

    first, folder = records[0], given[0][1]
    origin = Store(folder.resolve().parent)
    if isinstance(first, ProfileRecord):
        measurements: Measurements | None = Measurements.of(origin, first)
    else:
        measurements = latest_measurements(origin, scripts[0])
    with console.progress(common) as ui:
        context = common.for_record(first, folder, ui)
        report = suggest(context, scripts[0], measurements)
    console.show(common, report, terminal.suggestions(report))


@click.command("edit")
@click.argument("script", type=PATH)
@click.option("--suggestion-dir", type=PATH, help="A folder that `suggest` wrote.")
@click.option(
    "--optimization",
    multiple=True,
    metavar="RANK_OR_ID",
    help="Apply this one. FILE:LINE asks the LLM to rewrite a hot line.",
)
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="Stack the best N [1].")
@with_common
def edit_command(
    script: Path,
    suggestion_dir: Path | None,
    optimization: tuple[str, ...],
    top: int | None,
    common: Common,
) -> None:
    """Write edited copies of the script's files. Your own stay as they are."""
    if optimization and top:
        raise click.UsageError("Give either --optimization or --top.")
    with console.progress(common) as ui:
        context, path = common.for_script(script, ui)
        report = context.store.load(SuggestionReport, suggestion_dir) if suggestion_dir else None
        chosen = [
            line_rule(line_in(context.project, n)) if place_named(n) else n for n in optimization
        ]
        record = edit.edit(context, path, report, chosen, top or 1)
    folder = console.short_path(context.store.folder_of(ChangeManifest))
    console.show(common, record, terminal.manifest(record, folder))
