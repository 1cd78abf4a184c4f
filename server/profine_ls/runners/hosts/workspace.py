"""Implements the runner protocol with an agent on another machine."""

import base64
import hashlib
import os
import threading
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.probe.wire import link
from profine_ls.probe.wire.events import Ended, JobEvent
from profine_ls.probe.wire.jobs import Job
from profine_ls.runners.hosts.link import Link
from profine_ls.runners.hosts.route import Route
from profine_ls.runners.interpreter import split_command
from profine_ls.runners.load import Load
from profine_ls.runners.sending import OF_THIS_MACHINE, Walk, is_secret, remote_text
from profine_ls.settings.project import RunSettings
from profine_ls.source.versions import CONFIGURATION

_MAX_FILE_BYTES = 1_000_000
_MAX_ENTRIES = 1_000  # A folder with more holds data.


@contextmanager
def host_workspace(
    root: Path,
    route: Route,
    settings: RunSettings,
    cancel: threading.Event,
    progress: Callable[[str], None],
) -> Iterator["HostWorkspace"]:
    progress(f"Preparing: connecting to {route.name}")
    env = {**os.environ, **({} if route.host else settings.local_env)}
    patience_s = route.wishes.patience
    with closing(Link(route.command, env, route.script, patience_s, route.explain)) as connection:
        own = _code_and_configuration(root) if route.host or route.wishes.folder else {}
        digests = {path: hashlib.sha256(data).hexdigest() for path, data in own.items()}
        launcher = split_command(settings.launcher) if settings.launcher else []
        number = connection.send(link.Open(launcher, digests, patience_s, route.allocation))
        while isinstance(opened := connection.reply_to(number, cancel), link.Waiting):
            progress(opened.message)
        edits = {path: own[path] for path in opened.differing if path in own}
        yield HostWorkspace(root, route, connection, opened, edits, bool(launcher))


class HostWorkspace:
    dollars_per_hour = spent_dollars = None
    may_stand_by = False

    def __init__(
        self,
        root: Path,
        route: Route,
        connection: Link,
        opened: link.Opened,
        edits: Mapping[str, bytes],
        has_launcher: bool,
    ) -> None:
        """Hold an open link. The `edits` are the files that differ from those on the far side."""
        self._root, self._route, self._link, self._edits = root, route, connection, edits
        self.opened = opened
        self.can_keep_runs = not opened.is_spread
        self.can_take_turns = not (opened.is_spread or has_launcher)

    def load(self) -> Load | None:
        return None

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        sent = {
            path: data for path, data in {**self._edits, **files}.items() if not is_secret(path)
        }
        self._link.send(link.Put(name, {p: base64.b64encode(d).decode() for p, d in sent.items()}))

    def execute(self, job: Job, cancel: threading.Event) -> Generator[JobEvent, None, None]:
        number, is_done = self._link.send(link.Execute(self._moved(job))), False
        try:
            while not (
                is_done := isinstance(event := self._link.reply_to(number, cancel), link.Done)
            ):
                if isinstance(event, Ended) and (event.exit_code or event.outcome == "cancelled"):
                    self._link.reply_to(self._link.send(link.Confirm()), cancel)
                    event = replace(event, hint=self._hint(event))
                yield event
        except ProfineError:
            is_done = not cancel.is_set()
            raise
        finally:
            if not is_done:
                self._stop(number)

    def fetch(self, job: Job, run: str, name: str) -> Iterator[bytes]:
        number = self._link.send(link.Fetch(job.address_of(run), name))
        while isinstance(reply := self._link.reply_to(number), link.Chunk):
            yield zlib.decompress(base64.b64decode(reply.data))

    def inspect(self, code: str, cancel: threading.Event) -> str:
        """Return what a few lines of code print in the script's interpreter, where it would run."""
        done: link.Done = self._link.reply_to(self._link.send(link.Inspect(code)), cancel)
        return done.output

    def _stop(self, number: int) -> None:
        """End a job, and wait until its memory is free."""
        self._link.send(link.Stop(), number)
        with suppress(ProfineError):
            while not isinstance(self._link.reply_to(number), link.Done):
                pass

    def _moved(self, job: Job) -> Job:
        """Return the job with the far side's paths, and without this machine's variables."""
        root = self._root
        moved = partial(remote_text, root=root, exists=lambda p: (root / job.cwd / p).exists())
        # Even on its own login node, Slurm chooses the devices.
        kept = OF_THIS_MACHINE if self._route.host else {"CUDA_VISIBLE_DEVICES"}
        lists = ("arguments", "shared_folders", "allow_writes", "read_in_place")
        return replace(
            job,
            runs=[
                replace(r, arguments=r.arguments and [*map(moved, r.arguments)]) for r in job.runs
            ],
            cwd=moved(job.cwd),
            env={name: moved(value) for name, value in job.env.items() if name not in kept},
            **{name: [*map(moved, getattr(job, name))] for name in lists},  # type: ignore[arg-type]
        )

    def _hint(self, ended: Ended) -> str | None:
        route, tail = self._route, ended.output_tail
        if "No module named" in tail:
            return f"It ran with {self.opened.python}, which `python` in [{route.table}] changes."
        if "No such file or directory" not in tail or not (route.host or route.wishes.folder):
            return None
        place = (
            f"It ran in {self.opened.folder}" if self.opened.folder else "It ran without its folder"
        )
        return (
            f"{place} on {route.name}, and only code and configuration are sent. `folder` in "
            f"[{route.table}] names the project's folder there."
        )


def _code_and_configuration(root: Path) -> dict[str, bytes]:
    def is_wanted(path: str) -> bool:
        with suppress(OSError):
            if (root / path).is_dir():
                return len(os.listdir(root / path)) <= _MAX_ENTRIES
            is_text = path.endswith((".py", *CONFIGURATION))
            return is_text and (root / path).stat().st_size <= _MAX_FILE_BYTES
        return False

    return {path: (root / path).read_bytes() for path in Walk(root, is_wanted).project_files()}
