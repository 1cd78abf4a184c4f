"""Prints results on stdout, and progress and errors on stderr."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from rich.console import Console, RenderableType
from rich.status import Status
from rich.table import Table
from rich.text import Text

from profine_ls.cli.options import Common
from profine_ls.context import Context, LlmRewrite, UserInterface
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.records.base import Record
from profine_ls.records.llm import LlmRequest
from profine_ls.report import llm
from profine_ls.report.terminal.stages import diff, plain
from profine_ls.settings.project import RunSettings
from profine_ls.source.notebooks.notebook import is_notebook
from profine_ls.source.text import printable
from profine_ls.store.folder import serialize

_PIPED_WIDTH = 140


def show(common: Common, record: Record, view: Iterable[RenderableType]) -> None:
    if common.as_json:
        write_bytes(serialize(record))
        return
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, emoji=False)
    for part in view:
        if not isinstance(part, Table):
            console.print(part, soft_wrap=True)
            continue
        for line in console.render_lines(part, pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()  # Padding would wrap if the terminal became narrower.
            console.print(text, soft_wrap=True)


def write_bytes(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def show_error(message: str) -> None:
    Console(stderr=True).print(plain("error: ", "bold red") + plain(message), soft_wrap=True)


def short_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


@contextmanager
def progress(common: Common, agreed: bool = False) -> Iterator[UserInterface]:
    # Redrawing takes processor time from the script that is being timed.
    with Console(stderr=True).status("Starting", refresh_per_second=2) as status:
        yield _Terminal(status, common, agreed)


@contextmanager
def script_run(
    common: Common, script: Path, settings: RunSettings, agreed: bool
) -> Iterator[tuple[Context, str, RunSettings]]:
    """Prepare to run a script from the current directory, unless the settings name another."""
    with progress(common, agreed) as ui:
        context, path = common.for_script(script, ui)
        yield context, path, from_this_directory(context, path, settings)


def from_this_directory(context: Context, script: str, settings: RunSettings) -> RunSettings:
    if context.settings.for_script(script).cwd is not None or is_notebook(script):
        return settings
    here = Path(os.path.relpath(Path.cwd(), context.project.root)).as_posix()
    return settings.model_copy(update={"cwd": here})


class _Terminal(UserInterface):
    def __init__(self, status: Status, common: Common, agreed: bool) -> None:
        self._status, self._common, self._agreed = status, common, agreed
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

    def proven(self, summary: str, patch: Path) -> None:
        self.notice(f"{summary} Its patch is {short_path(patch)}. Ctrl-C ends the search with it.")

    def confirm(self, offer: str, is_large: bool) -> bool:
        self.notice(offer)
        if self._agreed or not is_large:
            return True
        if not sys.stdin.isatty():
            raise ProfineError("That is above `confirm_above`. Pass --yes to agree to it.")
        return self._ask("Go on?")

    def review_request(self, request: LlmRequest) -> bool:
        if not self._common.show_prompts:
            return True
        self.notice(llm.request_text(request) + llm.request_summary(request))
        return sys.stdin.isatty() and self._ask("Send it?")

    def review_edit(self, proposal: LlmRewrite) -> bool:
        self._status.console.print(diff(proposal.diff), soft_wrap=True)
        self.notice("\n".join([f"{proposal.title}.", *llm.edit_notes(proposal.llm)]))
        if not sys.stdin.isatty():
            self.notice("There is no terminal to ask in. --run-unseen runs such edits.")
            return False
        return self._ask("Run it?")

    def _ask(self, question: str) -> bool:
        self._status.stop()
        try:
            agrees = click.confirm(question, err=True)
        except click.Abort:  # A cancelled search can still give its best result.
            raise Cancelled from None
        self._status.start()
        return agrees

    def output(self, text: str) -> None:
        if self._common.verbose:
            sys.stderr.write(printable(text.replace("\r\n", "\n").replace("\r", "\n")))
