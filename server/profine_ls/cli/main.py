"""The `profine` command."""

import contextlib
import io
import signal
import sys
from collections.abc import Sequence

import click

from profine_ls.cli import (
    agents,
    analysing,
    checking,
    comparing,
    history,
    reporting,
    running,
    serve,
    sweeping,
    watching,
)
from profine_ls.cli.console import show_error
from profine_ls.cli.options import declare_common
from profine_ls.errors import Cancelled, ProfineError, from_system
from profine_ls.source.parsing import collect_garbage_rarely

_FAILED, _INTERRUPTED = 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # They are listed in the order of use.

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, "optimize" if cmd_name == "run-all" else cmd_name)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        analysing.read_command,
        running.profile_command,
        watching.watch_command,
        analysing.interpret_command,
        analysing.suggest_command,
        analysing.edit_command,
        comparing.benchmark_command,
        comparing.optimize_command,
        sweeping.sweep_command,
        checking.check_command,
        analysing.import_trace_command,
        history.runs_command,
        history.compare_command,
        history.accept_command,
        reporting.report_command,
        reporting.doctor_command,
        running.sandboxes_command,
        serve.serve_command,
        agents.mcp_command,
    ],
)
@click.version_option(package_name="profine-ls")
@declare_common
def profine(**_: object) -> None:
    """Find the slow lines of a PyTorch training script, fix them, and prove the gain."""


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        code = int(profine.main(arguments, prog_name="profine", standalone_mode=False) or 0)
        sys.stdout.flush()
        return code
    except OSError as error:
        show_error(str(from_system(error)))
    except ProfineError as error:
        show_error(str(error))
    except click.ClickException as error:
        error.show()
    except (click.Abort, Cancelled):
        click.echo("Cancelled.", err=True)
        return _INTERRUPTED
    return _FAILED


def main() -> None:
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # A signal that nohup ignores stays ignored.
            signal.signal(ending, signal.default_int_handler)  # This lets scratch files be removed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    collect_garbage_rarely()
    code = run()
    with contextlib.suppress(OSError):  # Python would report a full stdout again as it exits.
        sys.stdout.close()
    sys.exit(code)
