"""Results on stdout; progress and errors on stderr."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from rich.console import Console, RenderableType
from rich.status import Status
from rich.table import Table

from profine_ls.cli.options import Common
from profine_ls.errors import ProfineError
from profine_ls.records.base import Record
from profine_ls.report.terminal import plain, printable
from profine_ls.workflows.context import Observer
from profine_ls.workflows.store import serialize

_PIPED_WIDTH = 140


def show(common: Common, record: Record, view: Iterable[RenderableType]) -> None:
    if common.as_json:
        write_bytes(serialize(record))
        return
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, emoji=False)
    for part in view:
        console.print(part, soft_wrap=not isinstance(part, Table))


def write_bytes(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def show_error(message: str) -> None:
    Console(stderr=True).print(plain("error: ", "bold red") + plain(message), soft_wrap=True)


def short_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


@contextmanager
def progress(common: Common, agreed: bool = False) -> Iterator[Observer]:
    # Redrawing takes processor time from the script that is being timed.
    with Console(stderr=True).status("Starting", refresh_per_second=2) as status:
        yield _TerminalObserver(status, common.verbose, agreed)


class _TerminalObserver(Observer):
    def __init__(self, status: Status, verbose: bool, agreed: bool) -> None:
        self._status, self._verbose, self._agreed = status, verbose, agreed
        self._activity = ""

    def progress(self, message: str) -> None:
        activity = message.partition(":")[0]
        if self._status.console.is_terminal:
            self._status.update(plain(message))
        elif activity != self._activity:
            self._status.console.print(plain(activity), soft_wrap=True)
        self._activity = activity

    def notice(self, message: str) -> None:
        self._status.console.print(plain(message), soft_wrap=True)

    def confirm(self, offer: str, is_large: bool) -> bool:
        self.notice(offer)
        if self._agreed or not is_large:
            return True
        if not sys.stdin.isatty():
            raise ProfineError("That is above `confirm_above`. Pass --yes to agree to it.")
        self._status.stop()
        agrees = click.confirm("Go on?", err=True)
        self._status.start()
        return agrees

    def output(self, text: str) -> None:
        if self._verbose:
            sys.stderr.write(printable(text.replace("\r\n", "\n").replace("\r", "\n")))
