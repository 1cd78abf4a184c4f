"""The `mcp` command."""

import math
from pathlib import Path

import click

from profine_ls.cli.options import Common, interpreter_path, with_common
from profine_ls.errors import ProfineError
from profine_ls.settings.project import DEFAULT_OUTPUT, run_settings


@click.command("mcp")
@click.option("--allow-apply", is_flag=True, help="Let the agent have edits written to your files.")
@click.option(
    "--allow-spending",
    type=click.FloatRange(min=0, max=1e6),
    default=0,
    metavar="DOLLARS",
    help="What the agent may spend on Modal GPUs, in all [0].",
)
@click.option(
    "--allow-host", multiple=True, metavar="HOST", help="Let the agent run there, or on `slurm`."
)
@click.option(
    "--answer-within",
    type=click.IntRange(min=0, max=86_400),
    default=50,
    metavar="SECONDS",
    help='A longer call answers "still running", and can be rejoined; 0 never does [50].',
)
@click.option("--python", help="The interpreter that runs your scripts.")
@click.option("--preferred-python", hidden=True)  # An editor's choice is used if it has torch.
@with_common
def mcp_command(
    allow_apply: bool,
    allow_spending: float,
    allow_host: tuple[str, ...],
    answer_within: int,
    python: str | None,
    preferred_python: str | None,
    common: Common,
) -> None:
    """Serve Profine's tools to a coding agent, on stdin and stdout."""
    # The SDK is slow to import.
    from profine_ls.mcp.permissions import Permissions
    from profine_ls.mcp.server import serve
    from profine_ls.mcp.tools import Tools

    root = common.project_around(Path.cwd()).root
    if common.root is None and root in (Path(root.anchor), Path.home().resolve()):
        raise ProfineError(f"{root} is hardly a project. Name the project's folder with --root.")
    if math.isnan(allow_spending):
        raise click.BadParameter("It must be a number.", param_hint="--allow-spending")
    settings = run_settings(python=interpreter_path(python), preferred_python=preferred_python)
    output = (common.output or root / DEFAULT_OUTPUT).resolve()
    permissions = Permissions(root, allow_apply, allow_spending, allow_host)
    serve(Tools(permissions, output, settings), answer_within)
