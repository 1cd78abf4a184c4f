"""The `check` command."""

import os
import sys
from functools import partial
from pathlib import Path

import click

from profine_ls.cli import console
from profine_ls.cli.options import PATH, Common, interpreter_path, with_common
from profine_ls.context import Context
from profine_ls.report import annotations, sentences
from profine_ls.report.terminal import stages as terminal
from profine_ls.runners.interpreter import installed_versions
from profine_ls.settings.project import run_settings
from profine_ls.stages.check import Action, check


@click.command("check")
@click.argument("paths", type=PATH, nargs=-1)
@click.option("--fix", is_flag=True, help="Apply the safe fixes to your files.")
@click.option(
    "--unsafe-fixes", is_flag=True, help="Also those that change rounding, without proof."
)
@click.option("--python", help="The interpreter whose torch the unsafe fixes must suit.")
@click.option("--diff", is_flag=True, help="Print the fixes as a patch, and change nothing.")
@click.option("--select", multiple=True, metavar="RULES", help="Only these rules.")
@click.option("--ignore", multiple=True, metavar="RULES", help="Not these rules.")
@click.option(
    "--output-format",
    type=click.Choice(["text", "sarif", "github"]),
    default="text",
    help="SARIF, or annotations for GitHub Actions [text].",
)
@with_common
def check_command(
    paths: tuple[Path, ...],
    fix: bool,
    unsafe_fixes: bool,
    python: str | None,
    diff: bool,
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    output_format: str,
    common: Common,
) -> int:
    """Find slow patterns without running your code. Exits with 1 if there are any."""
    if output_format != "text" and (diff or common.as_json):
        raise click.UsageError(f"--output-format {output_format} excludes --diff and --json.")
    targets = list(paths) or [Path.cwd()]
    shared = Path(os.path.commonpath([target.resolve() for target in targets]))
    context = Context(common.project_around(shared), common.store)
    context.selected(context.settings.select, context.settings.ignore, "pyproject.toml")
    chosen = _rules(select)
    ignored = [rule for rule in context.settings.ignore if rule not in chosen] + _rules(ignore)
    catalog = context.selected(chosen or context.settings.select, ignored)
    action: Action = "diff" if diff else "fix" if fix else "report"
    project, given = context.project, run_settings(python=interpreter_path(python))
    # The project chooses its interpreter, so a plain check, as of a stranger's code, starts none.
    installed = installed_versions(project.root, context.settings, given) if unsafe_fixes else []
    requested = chosen or context.requested
    record = check(context, targets, catalog, action, unsafe_fixes, requested, installed)
    rebase = partial(_from_here, context.project.root)
    if output_format == "sarif":
        console.write_bytes(annotations.sarif(record, catalog, rebase).encode())
    elif output_format == "github":
        console.write_bytes(annotations.github(record, rebase).encode())
    elif diff and not common.as_json and not sys.stdout.isatty():
        console.write_bytes(record.patch)
    else:
        view = [terminal.diff(record.diff or "")] if diff else terminal.check(record)
        console.show(common, record, view)
    for error in record.errors:
        console.show_error(error)
    # A rule that the settings name may be meant for the editor, and must not fail a hook.
    unchecked = set(record.need_profile) & set(chosen)
    if record.need_profile:
        console.show_error(sentences.profile_needed(record.need_profile))
    return 2 if record.errors or unchecked else int(bool(record.findings))


def _from_here(root: Path, path: str) -> str:
    """Make a path relative to the current directory, as GitHub runs at the repository's top."""
    return Path(os.path.relpath(root / path)).as_posix()


def _rules(lists: tuple[str, ...]) -> list[str]:
    return [rule for names in lists for rule in names.replace(",", " ").split()]
