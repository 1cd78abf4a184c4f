"""Defines what every runner offers. No local path or process handle crosses this interface."""

import threading
from collections.abc import Generator, Iterator, Mapping
from typing import Protocol

from profine_ls.probe.wire.events import JobEvent
from profine_ls.probe.wire.jobs import Job
from profine_ls.runners.load import Load


class Workspace(Protocol):
    """A workspace holds the project on one machine, and runs jobs there."""

    @property
    def can_take_turns(self) -> bool:
        """Return whether a paused run can be frozen completely while another is timed."""

    @property
    def can_keep_runs(self) -> bool:
        """Return whether a run can wait, frozen, for a later job."""

    @property
    def may_stand_by(self) -> bool:
        """Return whether it may stay open for a later command, which only this machine may."""

    @property
    def dollars_per_hour(self) -> float | None:
        """Return the machine's price, or None if it is not rented."""

    @property
    def spent_dollars(self) -> float | None: ...

    def load(self) -> Load | None:
        """Measure the CPU load of other programs between jobs, or return None if it is unknown."""

    def put(self, name: str, files: Mapping[str, bytes]) -> None:
        """Store a set of files that runs can lay over the project."""

    def execute(self, job: Job, cancel: threading.Event) -> Generator[JobEvent, None, None]:
        """Run a job and yield its events. The job stops when the iterator ends or is closed.

        After `Keeping`, nothing more needs to be read. The kept runs live until it is closed.
        """

    def fetch(self, job: Job, run: str, name: str) -> Iterator[bytes]:
        """Yield the contents of a file that an `Ended` event listed, in chunks."""
