"""Commands that run two versions of the script against each other."""

import contextlib
import math
import shlex
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import get_args

import click

from profine_ls.cli import console
from profine_ls.cli.next_actions import after_benchmark, after_optimize
from profine_ls.cli.options import (
    PATH,
    Command,
    Common,
    ScriptCommand,
    line_in,
    with_common,
    with_run_settings,
)
from profine_ls.cli.running import describe_dry_run
from profine_ls.comparison.gate import Gate
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.records.base import validated
from profine_ls.records.changes import BenchmarkRecord, GateCondition, Half
from profine_ls.report import pull_request
from profine_ls.report.contents import Report
from profine_ls.report.profile_view import ProfileView
from profine_ls.report.terminal import proofs
from profine_ls.report.terminal import stages as terminal
from profine_ls.report.terminal.history import slowdown_and_gate
from profine_ls.search.options import SearchOptions
from profine_ls.settings.project import RunSettings
from profine_ls.stages import benchmark, optimize
from profine_ls.stages.rewrite import rewrite_line
from profine_ls.store.measurements import Measurements

_TOLERANCE = click.FloatRange(min=0, max=1e9)


def _budget(default: float | None) -> Callable[[Command], Command]:
    description = f"How long to go on [{f'{default:g}' if default else 'it follows the script'}]."
    kind = click.FloatRange(min=0, max=1e9)
    return click.option("--budget", type=kind, default=default, metavar="SECONDS", help=description)


@click.command("benchmark", cls=ScriptCommand)
@click.argument("script", type=PATH)
@click.option("--base", metavar="REVISION", help="Compare your files with this git revision.")
@click.option(
    "--fail-on",
    multiple=True,
    metavar="A,B",
    help=f"Exit with 1 on any of {', '.join(get_args(GateCondition))}.",
)
@click.option(
    "--max-slowdown", metavar="PERCENT", help="Exit with 1 if a step takes this much longer."
)
@click.option("--markdown", type=PATH, help="Write a comment or a job summary to this file.")
@click.option("--optimized", type=PATH, help="A file to run in the script's place.")
@click.option("--edit-dir", type=PATH, help="A folder that `edit` wrote, or one with `files/`.")
@click.option(
    "--candidate-args", metavar="ARGUMENTS", help="The candidate's own arguments, quoted."
)
@click.option(
    "--validate-steps",
    type=click.IntRange(min=4, max=10_000_000),
    metavar="N",
    help="Also train both sides for N steps, and plot their losses.",
)
@click.option("--only", type=click.Choice(get_args(Half)), help="Do only this half.")
@click.option("--rtol", type=_TOLERANCE, help="Relative tolerance for losses [0.01].")
@click.option("--atol", type=_TOLERANCE, help="Absolute tolerance for losses [0.0001].")
@_budget(benchmark.DEFAULT_BUDGET_S)
@with_run_settings
@with_common
def benchmark_command(
    script: Path,
    base: str | None,
    fail_on: tuple[str, ...],
    max_slowdown: str | None,
    markdown: Path | None,
    optimized: Path | None,
    edit_dir: Path | None,
    candidate_args: str | None,
    validate_steps: int | None,
    only: Half | None,
    rtol: float | None,
    atol: float | None,
    budget: float,
    settings: RunSettings,
    dry_run: bool,
    yes: bool,
    common: Common,
) -> int:
    """Show whether an edit is faster and trains the same.

    By default it tests the pending edit; without one, your changes since the code was last
    profiled or proven.
    """
    gate = _gate(fail_on, max_slowdown)
    if base is not None and (optimized or edit_dir):
        raise click.UsageError("--base compares your own files, so leave out the edit.")
    if markdown:
        _require_a_place(markdown)
    if dry_run:
        describe_dry_run(common, script, settings, budget)
        return 0
    with console.script_run(common, script, settings, yes) as (context, path, settings):
        sides = None
        if base is not None:
            sides = benchmark.sides_from_git(context, path, base, settings)
        elif optimized or edit_dir or candidate_args is None:
            sides = benchmark.choose_sides(context, path, optimized, edit_dir)
        if sides is None or candidate_args is not None:
            sides = benchmark.sides_of_arguments(context, path, sides, _split(candidate_args or ""))
        limits, names_lines = (rtol, atol, budget, validate_steps), bool(base or gate or markdown)
        record = benchmark.benchmark(
            context, path, sides, settings, *limits, gate, names_lines, only
        )
    page = console.short_path(context.store.folder_of(BenchmarkRecord) / benchmark.VALIDATION_PAGE)
    plot = [terminal.plain(f"The losses are plotted in {page}.")] if record.validation else []
    view = [*proofs.benchmark(record, common.verbose), *plot, *slowdown_and_gate(record)]
    if not record.gate:
        view += ["", terminal.plain(after_benchmark(context, record, may_accept=base is None))]
    console.show(common, record, view)
    if markdown:
        # A pull request shows its own diff.
        shown = record.model_copy(update={"diff": ""}) if base else record
        markdown.write_text(pull_request.render(Report(None, {}, shown, None)), "utf-8")
    return int(record.gate is not None and not record.gate.passed)


def _gate(fail_on: tuple[str, ...], max_slowdown: str | None) -> Gate | None:
    names = {name for listed in fail_on for name in listed.replace(",", " ").split()}
    known: tuple[GateCondition, ...] = get_args(GateCondition)
    # An empty list is more likely an unset variable than a wish for no gate.
    if fail_on and (not names or not names <= set(known)):
        raise ProfineError(f"--fail-on takes {', '.join(known)}, and not {','.join(fail_on)!r}.")
    percent = None if max_slowdown is None else _percent(max_slowdown)
    gate = Gate(frozenset(name for name in known if name in names), percent)
    return gate if gate.conditions else None


def _percent(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(text.strip().removesuffix("%"))) < math.inf:
            return percent
    raise ProfineError(f"--max-slowdown takes a percentage, such as 5, and not {text!r}.")


def _require_a_place(markdown: Path) -> None:
    """Refuse a bad --markdown path before the runs, so that a slip never overwrites code."""
    if markdown.is_dir() or not markdown.parent.is_dir():
        raise ProfineError("--markdown needs a file in a folder that exists.", str(markdown))
    if markdown.is_file() and markdown.suffix.lower() not in ("", ".md", ".markdown", ".txt"):
        raise ProfineError("--markdown would overwrite this file. Name one in .md.", str(markdown))


def _split(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise ProfineError(f"--candidate-args cannot be read: {error}.") from error


@click.command("optimize", cls=ScriptCommand)
@click.argument("script", type=PATH)
@_budget(None)
@click.option(
    "--goal",
    type=click.Choice(["speed", "memory"]),
    default="speed",
    help="What to improve [speed].",
)
@click.option("--full-precision", is_flag=True, help="Rule out TF32 and mixed precision.")
@click.option(
    "--allow-training-changes", is_flag=True, help="Also try edits that change the training."
)
@click.option("--parallel", type=int, default=1, metavar="N", help="Screen on N Modal Sandboxes.")
@click.option("--line", metavar="FILE:LINE", help="Only have the LLM rewrite this hot line.")
@click.option("--apply", is_flag=True, help="Write the kept edits to your files.")
@with_run_settings
@with_common
def optimize_command(
    script: Path,
    line: str | None,
    apply: bool,
    settings: RunSettings,
    dry_run: bool,
    yes: bool,
    common: Common,
    **choices: object,
) -> None:
    """Search for the best stack of edits that trains the same. Run again, it resumes."""
    options = validated(SearchOptions, choices)
    if dry_run:
        return describe_dry_run(common, script, settings, options.priced_s, options.parallel)
    with console.script_run(common, script, settings, yes) as (context, path, settings):
        if line:
            result = rewrite_line(context, path, line_in(context.project, line), settings, options)
        else:
            result = optimize.optimize(context, path, settings, options)
    is_cancelled = result.record.ending == "cancelled"
    record = optimize.apply(context, result) if apply and not is_cancelled else result.record
    sources = Measurements.of(context.store, result.profile).snapshot
    view = proofs.optimize(record, ProfileView(result.profile, sources), common.verbose)
    console.show(common, record, chain(view, ["", terminal.plain(after_optimize(context, record))]))
    if is_cancelled:
        raise Cancelled
    return None
