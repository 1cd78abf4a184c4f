"""Implements the runner protocol with a Modal Sandbox."""

import io
import os
import re
import tarfile
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.codec import decode, encode
from profine_ls.probe.wire.events import Ended, JobEvent, Keeping, Output
from profine_ls.probe.wire.jobs import PROJECT_MARK, Job
from profine_ls.probe.wire.variables import split_off_variables
from profine_ls.records.cloud import Quote
from profine_ls.runners.cloud.account import Account, translated_errors
from profine_ls.runners.cloud.machine import Machine, Order, Preempted
from profine_ls.runners.cloud.pricing import lifetime_s
from profine_ls.runners.cloud.upload import missing_file_hint
from profine_ls.runners.interpreter import split_command
from profine_ls.runners.load import Load
from profine_ls.runners.sending import is_secret, remote_text

_CHUNK_BYTES = 1 << 20


@contextmanager
def modal_workspace(
    account: Account,
    order: Order,
    agreed: Quote,
    launcher: str | None,
    progress: Callable[[str], None],
    notice: Callable[[str], None],
) -> Iterator["ModalWorkspace"]:
    new_machine = partial(Machine, account, order, progress)
    workspace = ModalWorkspace(
        new_machine, order, agreed, split_command(launcher) if launcher else []
    )
    is_sound = False
    try:
        workspace.start()
        yield workspace
        is_sound = True
    finally:
        stays = workspace.stop(may_stay=is_sound and not account.is_cancelled)
        if spent := workspace.spent_dollars:
            warm_s = order.warm_s or 0
            warm = f" It stays warm for {warm_s} s, for up to ${agreed.price.of(warm_s):.2f} more."
            notice(f"{order.hardware} cost about ${spent:.2f}.{warm if stays else ''}")


class ModalWorkspace:
    can_keep_runs, may_stand_by = True, False

    def __init__(
        self, new_machine: Callable[[], Machine], order: Order, agreed: Quote, launcher: list[str]
    ) -> None:
        self._new_machine, self._upload = new_machine, order.upload
        self._own_packages, self._variables = order.provisions.own_packages, order.variables
        self._agreed, self._launcher = agreed, launcher
        self._machines: list[Machine] = []
        self._sets: dict[str, bytes] = {}
        self._results: dict[str, bytes] = {}

    @property
    def can_take_turns(self) -> bool:
        return not self._launcher

    @property
    def dollars_per_hour(self) -> float:
        return self._agreed.price.per_hour

    @property
    def spent_dollars(self) -> float:
        return self._agreed.price.of(self._billed_s)

    def start(self) -> None:
        self._machines.append(self._new_machine())
        left_s = max(1.0, lifetime_s(self._agreed) - self._billed_s)
        try:
            with translated_errors():
                self._machines[-1].start(left_s, min(left_s / 2, self._agreed.seconds))
        except Preempted:
            self._replace_machine()

    def stop(self, may_stay: bool) -> bool:
        return self._machines[-1].stop(may_stay)

    def load(self) -> Load | None:
        return None

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        # The files are sent with each job that uses them, so a replacement machine gets them too.
        self._sets |= {
            f"sets/{name}/{path}": data for path, data in files.items() if not is_secret(path)
        }

    def execute(self, job: Job, cancel: threading.Event) -> Generator[JobEvent, None, None]:
        try:
            yield from self._attempt(job)
        except Preempted:
            self._replace_machine()
            yield Output(job.runs[0].name, "Modal took the Sandbox back; starting again.\n")
            yield from self._attempt(job)

    def fetch(self, job: Job, run: str, name: str) -> Iterator[bytes]:
        index = [spec.name for spec in job.runs].index(run)
        with tarfile.open(fileobj=io.BytesIO(self._results[job.id])) as archive:
            file = archive.extractfile(f"{index}/{name}")
            while file is not None and (chunk := file.read(_CHUNK_BYTES)):
                yield chunk

    @property
    def _billed_s(self) -> float:
        return sum(machine.billed_s for machine in self._machines)

    def _replace_machine(self) -> None:
        if len(self._machines) > 1:
            raise Preempted
        self.stop(may_stay=False)
        self.start()

    def _attempt(self, job: Job) -> Iterator[JobEvent]:
        """Run the job once, and report each successful run only after its files have arrived."""
        machine, prefixes = self._machines[-1], tuple(f"sets/{run.files}/" for run in job.runs)
        files = {path: data for path, data in self._sets.items() if path.startswith(prefixes)}
        request, variables = split_off_variables(self._moved(job))
        files[f"jobs/{job.id}/request.json"] = encode([request, self._launcher]).encode()
        machine.send(files)
        finished: list[Ended] = []
        with closing(machine.lines_of("run", job.id, secret=variables)) as lines:
            for line in lines:
                event = decode(line)
                if isinstance(event, Keeping):
                    yield from self._with_results(job, finished)
                    yield event
                    return
                if not isinstance(event, Ended):
                    yield event
                elif event.outcome in ("finished", "exited") and not event.exit_code:
                    finished.append(event)
                else:
                    machine.require_running()
                    yield replace(event, hint=self._hint(event, job))
        yield from self._with_results(job, finished)

    def _with_results(self, job: Job, finished: list[Ended]) -> list[Ended]:
        self._results[job.id] = self._machines[-1].receive(f"jobs/{job.id}/results.tar.gz")
        return finished

    def _moved(self, job: Job) -> Job:
        """Return the job with the paths and environment variables of the rented machine."""
        root = self._upload.root
        if not (root / job.cwd).resolve().is_relative_to(root):
            raise ProfineError(
                f"On Modal, the script must start within the project, not in {job.cwd}."
            )
        moved = partial(remote_text, root=root, exists=lambda p: (root / job.cwd / p).exists())
        sent = self._variables.sent_with(job.env)
        env = {name: moved(value) for name, value in sent.items()}
        entries = sent.get("PYTHONPATH", "").split(os.pathsep)
        env["PYTHONPATH"] = ":".join(
            filter(None, [*map(moved, entries), *_import_path(root, self._own_packages)])
        )
        runs = [
            replace(run, arguments=run.arguments and [*map(moved, run.arguments)])
            for run in job.runs
        ]
        arguments, cwd = [*map(moved, job.arguments)], Path(job.cwd).as_posix()
        job = replace(job, shared_folders=[*map(moved, job.shared_folders)], allow_writes=[])
        return replace(job, runs=runs, cwd=cwd, env=env, arguments=arguments)

    def _hint(self, ended: Ended, job: Job) -> str | None:
        tail = ended.output_tail
        if re.search("CUDA out of memory|OutOfMemoryError", tail):
            return "Choose a preset with more GPU memory, or a smaller batch."
        if missing := re.search(r"No module named '([\w.]+)'\s*$", tail):
            return f"If {missing[1]} is a library, add it to `pip` in [tool.profine.modal]."
        return missing_file_hint(self._upload, tail, job.cwd)


def _import_path(root: Path, packages: list[str]) -> Iterator[str]:
    """Yield the project's folders on PYTHONPATH, and those that an editable install would add."""
    entries = [
        Path(entry).resolve()
        for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if entry
    ]
    tops = [root, *(root / package for package in packages)]
    for entry in (*entries, *(folder for top in tops for folder in (top / "src", top))):
        if entry.is_relative_to(root) and entry.is_dir():
            yield f"{PROJECT_MARK}/{entry.relative_to(root).as_posix()}".removesuffix("/.")
