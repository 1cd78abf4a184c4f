"""Gives a further plan to a run that an earlier job has kept.

That job's supervisor still owns the processes, and ends them when this one asks.
"""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import IO

from ..wire import events
from ..wire.codec import encode
from ..wire.jobs import Job, RunSpec
from . import processes
from .followed_run import Emit, FollowedRun, output_files

_POLL_S, _RELEASE_S = 0.01, 15.0
_PID_FILE = "pid"


def offer(folder: Path, pid: int) -> IO[str]:
    """Let later jobs resume the run in this folder, until the returned file is closed."""
    import fcntl

    file = (folder / _PID_FILE).open("w")
    fcntl.flock(file, fcntl.LOCK_EX)
    print(pid, file=file, flush=True)
    return file


def release(kept: Path) -> None:
    """Have a kept run ended, and wait until its memory is free."""
    with contextlib.suppress(FileNotFoundError):
        (kept / "flags" / events.RELEASED_FLAG).touch()
    deadline = time.monotonic() + _RELEASE_S
    while _is_alive(kept) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _is_alive(kept: Path) -> bool:
    """Return whether the run's supervisor still holds its lock, which no death leaves behind."""
    import fcntl

    try:
        with (kept / _PID_FILE).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class ResumedRun(FollowedRun):
    def __init__(self, job: Job, spec: RunSpec, kept: Path, folder: Path, emit: Emit) -> None:
        """Follow the run in the folder `kept`. Its results are moved to `folder`."""
        super().__init__(kept, emit)
        self._job, self._spec, self._results = job, spec, folder / "out"
        self._pid = 0

    @property
    def pid(self) -> int:
        return self._pid if self.outcome is None else 0

    def start(self) -> None:
        self._results.mkdir(parents=True)
        if not _is_alive(self._folder):
            return
        self._pid = int((self._folder / _PID_FILE).read_text())
        spent = [*self._flags.glob("turn-*"), *self._flags.glob("enough")]
        for path in (*spent, *(self._folder / "events").iterdir()):
            path.unlink()
        number = len(list(self._flags.glob("plan-*"))) + 1
        (self._folder / f"plan-{number}.json").write_text(encode(self._spec.plan), "utf-8")
        (self._flags / f"plan-{number}").touch()
        processes.thaw(self._pid)

    def poll(self) -> None:
        if not (self._pid and _is_alive(self._folder)):
            self.end("exited")
            return
        self._read_events()
        if self._refusal is not None or self._needs_fresh_start:
            self.end("refused")
        elif self._has_finished:
            self.end("finished")
        else:
            self._thaw_if_its_turn()
            self._end_if_deadlocked()

    def end(self, outcome: events.Outcome) -> None:
        if self.outcome is not None:
            return
        is_kept = outcome == "finished" and self._can_go_on and self._job.keeps_runs
        if is_kept:
            self.freeze()
        else:
            release(self._folder)
        self.outcome = outcome
        results = self._folder.glob("out/resumed-*.json") if outcome == "finished" else ()
        for path in results:
            path.rename(self._results / path.name.replace("resumed", "result", 1))
        files = sorted(path.name for path in output_files(self._results.parent))
        ended = events.Ended(
            run=self._spec.name,
            outcome=outcome,
            exit_code=None,
            reached=self.reached,
            refusal=self._refusal,
            command=[],
            seconds=time.monotonic() - self._started,
            output_tail="",
            files=files,
            is_kept=is_kept,
            positions=self._stopped_at if outcome in ("timeout", "hung") else [],
        )
        self._emit(ended)
