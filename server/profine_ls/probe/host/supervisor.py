"""Runs the job in a folder, and reports it as JSON lines on stdout.

Closing stdin cancels it, so it cannot outlive whoever started it. That also ends the runs that it
keeps for later jobs.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Callable

from ..wire.codec import decode, encode
from ..wire.events import Failed, JobEvent, Keeping
from ..wire.jobs import Job, Machine
from ..wire.variables import with_its_variables
from . import processes
from .followed_run import FollowedRun
from .resumed_run import ResumedRun, release
from .script_run import ScriptRun
from .watchdog import Watchdog

_POLL_S, _TURN_POLL_S, _KEEPING_POLL_S = 0.025, 0.01, 0.1
_CENSUS_S = 5.0  # Looks for new processes are this far apart, since they slow the script.
_MIN_TURNS = 4  # These are the warm-up and three blocks.
_PRIVILEGE_NOT_HELD = 1314
_NO_LINKS = (
    "Profine protects your files with symbolic links, which Windows allows only in Developer Mode. "
    "Turn that on in Windows' settings, or use WSL or Modal."
)


class Supervisor:
    def __init__(self, job: Job, machine: Machine, folder: Path) -> None:
        self._job, self._machine = job, machine
        self._all_jobs = folder.parent
        self._runs: list[FollowedRun] = [
            ResumedRun(job, spec, self._all_jobs / spec.resumes, folder / str(index), self._emit)
            if spec.resumes
            else ScriptRun(job, machine, spec, folder / str(index), self._emit)
            for index, spec in enumerate(self._job.runs)
        ]
        self._own_runs = [run for run in self._runs if isinstance(run, ScriptRun)]
        # The order is A B, B A, so that steady drift in the machine's speed favours neither side.
        self._turn_order = itertools.cycle(self._runs + self._runs[::-1])
        self._turns_began: float | None = None
        self._latest_turn: FollowedRun | None = None
        self._frozen_server: int | None = None
        self._watchdog = Watchdog()
        self._watched: object = None  # This is the state of the runs at the last look.
        self._cancelled = False
        self._emitting = threading.Lock()

    def run(self, deliver_results: Callable[[], None] = lambda: None) -> None:
        processes.adopt_orphans()
        signal.signal(signal.SIGTERM, self._cancel)
        try:
            self._carry_out_plans()
            deliver_results()
            self._keep()
        finally:
            for run in self._own_runs:
                if run.is_kept:
                    run.kill()
            self._watchdog.dismiss()
            processes.kill_orphans()
            for run in [] if self._machine.keeps_files else self._own_runs:
                run.remove_mirror()

    def _carry_out_plans(self) -> None:
        try:
            for address in self._job.releases:
                release(self._all_jobs / address)
            for run in self._runs:
                run.start()
                self._tell_watchdog()
            # Threads start only now, because forking beside them is unsafe.
            threading.Thread(target=self._cancel_when_stdin_closes, daemon=True).start()
            for own in self._own_runs:
                own.forward_output()
            self._watch()
        except OSError as error:
            lacks_links = getattr(error, "winerror", None) == _PRIVILEGE_NOT_HELD
            self._emit(Failed(_NO_LINKS if lacks_links else str(error)))
        finally:
            for run in self._runs:
                run.end("cancelled")
            if self._frozen_server:
                processes.send([self._frozen_server], signal.SIGCONT)
                self._frozen_server = None

    def _keep(self) -> None:
        """Stay for as long as any run is kept, while later jobs give them their plans."""
        if self._is_wanted and any(run.is_kept for run in self._own_runs):
            self._emit(Keeping())
        while self._is_wanted and (kept := [run for run in self._own_runs if run.is_kept]):
            self._tell_watchdog_of_changes(kept, census_s=math.inf)
            for run in kept:
                if not run.is_still_wanted:
                    run.kill()
            time.sleep(_KEEPING_POLL_S)

    @property
    def _is_wanted(self) -> bool:
        lease = self._machine.lease
        return not self._cancelled and (lease is None or os.path.exists(lease))

    def _watch(self) -> None:
        deadline = time.monotonic() + self._job.timeout_s * len(self._runs)
        while self._is_wanted:
            for run in self._runs:
                if run.outcome is None:
                    run.poll()
            live = [run for run in self._runs if run.outcome is None]
            if not live:
                return
            if time.monotonic() > deadline:
                for run in live:
                    run.end("timeout")
                return
            self._tell_watchdog_of_changes(live, _CENSUS_S)
            self._freeze_fork_server(live)
            self._pass_turn(live)
            time.sleep(_TURN_POLL_S if len(self._runs) > 1 else _POLL_S)

    def _tell_watchdog_of_changes(self, live: Sequence[FollowedRun], census_s: float) -> None:
        state = [(run.pid, run.reached) for run in live], time.monotonic() // census_s
        if state != self._watched:
            self._watched = state
            self._tell_watchdog()

    def _tell_watchdog(self) -> None:
        roots = [self._frozen_server, *(run.pid for run in self._runs)]
        self._watchdog.watch([pid for pid in roots if pid])

    def _freeze_fork_server(self, live: list[FollowedRun]) -> None:
        """Freeze an unneeded fork server, whose imports must not run beside timed steps."""
        server, is_needed = self._machine.fork_server_pid, self._job.runs[0].can_be_forked
        if server and not (is_needed or self._frozen_server) and live[0].reached == "stepping":
            self._frozen_server = server
            self._tell_watchdog()
            processes.send([server], signal.SIGSTOP)  # Its descendants may be kept runs.

    def _pass_turn(self, live: list[FollowedRun]) -> None:
        if not all(run.waiting for run in live):
            return
        if self._has_had_enough(live):
            for run in live:
                run.finish_at_next_turn()
        chosen = next(run for run in self._turn_order if run in live)
        self._tell_watchdog()
        for run in live:
            if run is not chosen:
                run.freeze()
        # Cores differ in speed, so each run goes on where the one before it stopped.
        chosen.give_turn(processes.latest_core((self._latest_turn or chosen).pid))
        self._latest_turn = chosen

    def _has_had_enough(self, live: list[FollowedRun]) -> bool:
        self._turns_began = self._turns_began or time.monotonic()
        limit_s = getattr(self._job.runs[0].plan, "turns_s", None)
        if limit_s is None or time.monotonic() - self._turns_began < limit_s:
            return False
        turns = [run.turns_given for run in live]
        return live == self._runs and min(turns) == max(turns) >= _MIN_TURNS

    def _cancel(self, *_: object) -> None:
        self._cancelled = True

    def _cancel_when_stdin_closes(self) -> None:
        while os.read(0, 1024):
            pass
        self._cancel()

    def _emit(self, event: JobEvent) -> None:
        line = (encode(event) + "\n").encode()
        with self._emitting, contextlib.suppress(OSError):
            while line:
                line = line[os.write(1, line) :]


if __name__ == "__main__":
    request = Path(sys.argv[1])
    job, machine = decode(request.read_bytes())
    Supervisor(with_its_variables(job), machine, request.parent).run()
