"""Flags that several commands share, and what they lead to."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from profine_ls.context import Context, UserInterface
from profine_ls.errors import ProfineError, start_logging
from profine_ls.records.base import Location, ScriptRecord
from profine_ls.records.cells import with_cells
from profine_ls.settings.files import read_text
from profine_ls.settings.llm import LlmSettings, Provider, llm_settings
from profine_ls.settings.project import DEFAULT_OUTPUT, RunSettings, run_settings
from profine_ls.source.places import file_named, line_named
from profine_ls.source.project import Project, find_root
from profine_ls.store.folder import Store

Command = Callable[..., Any]

PATH = click.Path(path_type=Path, readable=False)
_SCRIPT_ARGUMENTS = "profine.script_arguments"
_LLM_FLAGS = (
    "provider",
    "api_key",
    "model",
    "base_url",
    "command",
    "prefs",
    "run_unseen",
    "llm_limits",
)
_LLM_LIMITS = (
    "timeout",
    "prompt_tokens",
    "reply_tokens",
    "repairs",
    "edits",
    "candidates",
    "samples",
    "cache",
)

_COMMON = [
    click.option("-o", "--output", type=PATH, help=f"Folder for records [{DEFAULT_OUTPUT}]."),
    click.option(
        "--root",
        type=click.Path(True, file_okay=False, path_type=Path),
        help="The project's root folder.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the record alone on stdout."),
    click.option(
        "-v", "--verbose", is_flag=True, help="Show all details, and the script's output."
    ),
    click.option("--debug", is_flag=True, help="Log each process, its command and its duration."),
    click.option("--keep-run-folder", is_flag=True, help="Keep the files of local runs."),
    click.option(
        "--provider",
        type=click.Choice([name for name in get_args(Provider) if name != "editor"]),
        help="Send code to this LLM for help.",
    ),
    click.option("--model", help="The LLM's name."),
    click.option("--api-key", help="The LLM's key [the provider's usual variable]."),
    click.option("--base-url", help="The LLM's address."),
    click.option("--agent-command", "command", help="For `--provider command`: your coding agent."),
    click.option("--prefs", type=PATH, help="A Markdown file of preferences, which the LLM reads."),
    click.option("--show-prompts", is_flag=True, help="Show each request, and ask before sending."),
    click.option("--run-unseen", is_flag=True, help="Run the LLM's edits without asking."),
    click.option(
        "--llm", "llm_limits", multiple=True, metavar="KEY=VALUE", help=", ".join(_LLM_LIMITS) + "."
    ),
]
_RUN = [
    click.option(
        "--hardware",
        help="Where to run: local, ssh:HOST, slurm, or Modal's 1x_a100 and so on [local].",
    ),
    click.option("--steps", type=int, help="Steps to run, warm-up included [adapts, from 60]."),
    click.option("--warmup", type=int, help="Steps before timing starts [adapts, from 30]."),
    click.option("--timeout", type=float, help="Seconds allowed for each run [900]."),
    click.option(
        "--warmstart",
        is_flag=True,
        default=None,
        help="Keep the Modal Sandbox for the next command.",
    ),
    click.option(
        "--max-cost", type=float, metavar="DOLLARS", help="A hard cap for a run on Modal."
    ),
    click.option("--dry-run", is_flag=True, help="List what Modal would be sent, and the cost."),
    click.option("-y", "--yes", is_flag=True, help="Agree to the estimated cost."),
    click.option("--trace-ranks", metavar="N,N", help="The ranks to trace [the first eight]."),
]
_START = [
    click.option("--launcher", help="Such as 'torchrun --nproc-per-node 2'."),
    click.option("-m", "--module", is_flag=True, default=None, help="Run it as `python -m` would."),
    click.option("--step-line", metavar="[FILE:]LINE", help="The loop whose passes are the steps."),
    click.option("--total-steps", type=int, help="Steps in the whole training [from its loops]."),
    click.option("--python", help="The interpreter that runs the script."),
]


@dataclass(frozen=True)
class Common:
    output: Path | None
    root: Path | None
    as_json: bool
    verbose: bool
    debug: bool
    keep_run_folder: bool
    show_prompts: bool
    llm: LlmSettings | None

    @property
    def store(self) -> Store:
        return Store(self.output or Path(DEFAULT_OUTPUT))

    def project_around(self, path: Path) -> Project:
        return Project(self.root.resolve() if self.root else find_root(path, Path.cwd()))

    def context(self, project: Project, ui: UserInterface | None = None) -> Context:
        ui, keeps = ui or UserInterface(), self.keep_run_folder
        return Context(project, self.store, ui, llm=self.llm, keeps_run_folder=keeps)

    def for_script(self, script: Path, ui: UserInterface | None = None) -> tuple[Context, str]:
        if not script.is_file():
            problem = "This is not a file." if script.exists() else "No such file."
            raise ProfineError(problem, str(script))
        project = self.project_around(script)
        return self.context(project, ui), project.relative(script)

    def for_record(self, record: ScriptRecord, folder: Path, ui: UserInterface) -> Context:
        """Return the context of the project that a record in a stage's folder was made from."""
        root = self.root or folder.parent / record.project_root
        is_there = record.script is None or (root / record.script).is_file()
        project = Project(root.resolve()) if is_there else self.project_around(Path.cwd())
        return self.context(project, ui)


class ScriptCommand(click.Command):
    """This command hands whatever follows `--` to the script."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args, ctx.meta[_SCRIPT_ARGUMENTS] = args[:split], args[split + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- SCRIPT_ARGUMENTS...]"]


def declare_common(command: Command) -> Command:
    return decorated(command, _COMMON)


def with_common(command: Command) -> Command:
    """Add the common flags, which may come before or after the command's name, as `common`."""

    @wraps(command)
    def wrapper(**values: Any) -> Any:
        earlier = click.get_current_context().find_root().params
        names = [*(field.name for field in fields(Common) if field.name != "llm"), *_LLM_FLAGS]
        given = {name: values.pop(name) or earlier[name] for name in names}
        llm = _llm_choice(**{name: given.pop(name) for name in _LLM_FLAGS})
        start_logging(given["debug"])
        return command(common=Common(**given, llm=llm), **values)

    return declare_common(wrapper)


def with_run_settings(command: Command) -> Command:
    """Add the flags for a run, and pass them as `settings`, `dry_run` and `yes`."""
    return decorated(with_start_settings(command), _RUN)


def with_start_settings(command: Command) -> Command:
    """Add the flags that say how the script starts, and pass all run flags as `settings`."""

    @wraps(command)
    def wrapper(python: str | None, trace_ranks: str | None = None, **values: Any) -> Any:
        settings = run_settings(
            args=click.get_current_context().meta.get(_SCRIPT_ARGUMENTS),
            python=interpreter_path(python),
            trace_ranks=trace_ranks.split(",") if trace_ranks else None,
            **{name: values.pop(name) for name in RunSettings.model_fields.keys() & values.keys()},
        )
        if settings.module and values["script"]:
            values["script"] = _file_of_module(values["script"])
        return command(settings=settings, **values)

    return decorated(wrapper, _START)


def line_in(project: Project, line: str) -> Location:
    """Find FILE:LINE, looking in the current directory and then in the project's root."""
    is_rule = line.startswith("llm:")  # A rule's name has no cell, even in a notebook.
    line = line.removeprefix("llm:")
    if (file := file_named(line)) is None:
        raise ProfineError(f"Expected FILE:LINE, such as train.py:12, and not {line!r}.")
    path = project.relative(Path(file) if Path(file).is_file() else project.root / file)
    if is_rule:
        return Location(file=path, line=int(line.rpartition(":")[2]))
    path, number = line_named(project, line.removeprefix(f"{file}:"), path)
    return with_cells(Location(file=path, line=number), {path: project.read(path)})


def interpreter_path(python: str | None) -> str | None:
    """Make a flag's path absolute, since a setting's path is read from the project's root."""
    if python and os.path.dirname(python) and os.path.exists(python):
        return os.path.abspath(python)
    return python


def _llm_choice(
    prefs: Path | None, llm_limits: Iterable[str], **flags: object
) -> LlmSettings | None:
    if not flags["provider"]:
        if prefs or llm_limits or any(flags.values()):
            click.echo("No LLM is used without --provider, so its flags are ignored.", err=True)
        return None
    limits = {key: value for key, _, value in (limit.partition("=") for limit in llm_limits)}
    if not all(key in _LLM_LIMITS and value for key, value in limits.items()):
        raise ProfineError(f"--llm takes KEY=VALUE, with a key of {', '.join(_LLM_LIMITS)}.")
    return llm_settings(prefs=read_text(prefs, str(prefs)) if prefs else None, **flags, **limits)


def _file_of_module(name: Path) -> Path:
    if name.is_file():
        return name
    for folder in (Path(), Path("src")):
        stem = folder.joinpath(*str(name).split("."))
        for file in (stem / "__main__.py", Path(f"{stem}.py")):
            if file.is_file():
                return file
    raise ProfineError(f"There is no module {name} in this folder.")


def decorated(command: Command, options: Iterable[Callable[[Command], Command]]) -> Command:
    for option in reversed(list(options)):
        command = option(command)
    return command
