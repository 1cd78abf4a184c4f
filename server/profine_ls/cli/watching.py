"""The `watch` command."""

import contextlib
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from profine_ls.cli import console
from profine_ls.cli.footer import Footer, is_in_the_foreground
from profine_ls.cli.options import PATH, Common, ScriptCommand, with_common, with_start_settings
from profine_ls.measure.watching.spying import sample_job
from profine_ls.records.watch import WatchRecord
from profine_ls.report import watching
from profine_ls.report.terminal import watch as terminal
from profine_ls.report.terminal.stages import plain
from profine_ls.settings.project import RunSettings
from profine_ls.stages.watch import Viewer, watch
from profine_ls.store.measurements import Measurements

_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = _PASSED_ON[:2]
_KILLED = 128  # A shell adds the signal's number to this.


@click.command("watch", cls=ScriptCommand)
@click.argument("script", type=PATH, required=False)
@click.option("--pid", type=click.IntRange(1), help="Sample a job that is already running.")
@click.option("--seconds", type=click.IntRange(1), default=5, help="How long --pid samples [5].")
@click.option("--preferred-python", hidden=True)
@with_start_settings
@with_common
def watch_command(
    script: Path | None, pid: int | None, seconds: int, settings: RunSettings, common: Common
) -> int:
    """Run your real training, and show live where its hours go.

    Nothing is guarded or cut short, and the exit status is the script's.
    """
    if pid is not None and script is None:
        job = sample_job(pid, seconds)
        console.show(common, job, terminal.running_job(job))
        return 0
    if script is None or pid is not None:
        raise click.UsageError("Give either a script, or --pid.")
    context, path = common.for_script(script)
    settings = console.from_this_directory(context, path, settings)
    screen = _Screen()
    stdout = sys.stderr.fileno() if common.as_json else None
    with screen.restored:
        viewer = Viewer(screen.take_signals, screen.show, screen.show_fault, stdout)
        status, record = watch(context, path, settings, viewer)
    with contextlib.suppress(OSError):  # The terminal may be gone, and the status still counts.
        if record is not None and common.as_json:
            console.show(common, record, [])
        elif record is not None:
            sources = (
                Measurements.of(context.store, record.profile).snapshot if record.profile else {}
            )
            for part in terminal.summary(record, sources, screen.console.width):
                screen.console.print(part, soft_wrap=not isinstance(part, Table))
    return status if status >= 0 else _KILLED - status


class _Screen:
    """Shows the training on stderr: live in a terminal, and else only what needs attention."""

    def __init__(self) -> None:
        self.console, self.restored = Console(stderr=True, emoji=False), contextlib.ExitStack()
        self._footer, self._told = Footer(terminal.LIVE_ROWS), set[object]()
        self.restored.callback(self._footer.clear)

    def take_signals(self, process: subprocess.Popen[bytes]) -> None:
        """Leave it to the script how a signal ends it."""

        def pass_on(number: int, _: object) -> None:
            if not (signal.Signals(number).name in _FROM_THE_KEYBOARD and is_in_the_foreground()):
                process.send_signal(number)

        def suspend(number: int, _: object) -> None:
            self._footer.clear()
            os.kill(os.getpid(), signal.SIGSTOP)

        for name, handler in {**dict.fromkeys(_PASSED_ON, pass_on), "SIGTSTP": suspend}.items():
            if (number := getattr(signal, name, None)) and signal.getsignal(
                number
            ) != signal.SIG_IGN:
                self.restored.callback(signal.signal, number, signal.signal(number, handler))

    def show(self, record: WatchRecord) -> None:
        if self._footer.can_draw:
            self._footer.draw(partial(terminal.live_view, record))
            return
        # The figures of a growth change with each refresh.
        notes = {n.label if n.label == "Growth" else n.text: n for n in watching.notes_of(record)}
        for key in notes.keys() - self._told:
            self._say(f"{notes[key]}.")
        self._told = set(notes)

    def show_fault(self, error: Exception) -> None:
        self._footer.clear()
        self._say(f"the watching failed, and the training goes on ({error}).")

    def _say(self, message: str) -> None:
        with contextlib.suppress(OSError):
            self.console.print(plain(f"Profine: {message}"), soft_wrap=True)
