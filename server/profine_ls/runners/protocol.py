"""What a runner does. Nothing that crosses here is a local path or a process handle."""

import threading
from collections.abc import Generator, Iterator, Mapping
from typing import Protocol

from profine_ls.probe.wire.events import JobEvent
from profine_ls.probe.wire.jobs import Job
from profine_ls.runners.load import Load


class Workspace(Protocol):
    """A machine that holds the project."""

    @property
    def can_take_turns(self) -> bool:
        """Whether a paused run can be frozen completely while another is timed."""

    @property
    def dollars_per_hour(self) -> float | None:
        """None for a machine that is not rented."""

    @property
    def spent_dollars(self) -> float | None: ...

    def load(self) -> Load | None:
        """Between jobs, so that of other programs. None if it is unknown."""

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        """Store a set of files that runs can lay over the project."""

    def execute(self, job: Job, cancel: threading.Event) -> Generator[JobEvent, None, None]:
        """Once the iterator ends or is closed, nothing of the job is running."""

    def fetch(self, job: Job, run: str, name: str) -> Iterator[bytes]:
        """The contents of a file that `Ended` listed."""
