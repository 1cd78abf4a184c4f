"""Follows a run through the events that its processes write, and gives it its turns."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable, get_args

from ..wire import events, stalls
from ..wire.codec import decode
from . import processes

Emit = Callable[[events.JobEvent], None]

_POSITION_LIFETIME_S = 2.5 * stalls.REPORT_EVERY_S


def output_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("out/*") if path.suffix != ".part"]


class FollowedRun:
    def __init__(self, folder: Path, emit: Emit) -> None:
        self._folder, self._flags, self._emit = folder, folder / "flags", emit
        self._started = time.monotonic()
        self.outcome: events.Outcome | None = None
        self._frozen = self._told_stall = False
        self._stalled_since = 0.0
        self._forget_events()

    @property
    def pid(self) -> int:
        """Return the first process's id, or 0 before it has started and after it has ended."""
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def poll(self) -> None:
        raise NotImplementedError

    def end(self, outcome: events.Outcome) -> None:
        raise NotImplementedError

    @property
    def waiting(self) -> bool:
        turns = self._trainers.values()
        return len(turns) >= self._expected_trainers and min(turns) > self.turns_given

    def finish_at_next_turn(self) -> None:
        (self._flags / "enough").touch()

    def freeze(self) -> None:
        """Stop the run and its loader workers, which would otherwise fill their queues untimed."""
        if not self._frozen and self.pid:
            self._frozen = True
            processes.freeze(self.pid)

    def give_turn(self, core: int | None) -> None:
        assert self.pid
        (self._flags / events.CORE_FILE).write_text("" if core is None else str(core))
        self.turns_given += 1
        self._frozen = False
        processes.thaw(self.pid)
        (self._flags / f"turn-{self.turns_given}").touch()

    @property
    def _has_finished(self) -> bool:
        return len(self._finished) >= max(self._expected_trainers, len(self._trainers))

    @property
    def _can_go_on(self) -> bool:
        return self._has_finished and all(self._finished.values())

    @property
    def _stopped_at(self) -> list[events.Position]:
        """Return where the processes are whose steps have stopped."""
        earliest = time.monotonic() - _POSITION_LIFETIME_S
        return stalls.relevant(
            each for moment, each in self._positions.values() if moment > earliest
        )

    def _end_if_deadlocked(self) -> None:
        """Tell of a stall once, and end the run if nothing can come of waiting."""
        positions = self._stopped_at
        if stalls.is_deadlocked(positions, self._expected_trainers):
            self.end("hung")
            return
        trainers = sum(each.worker is None for each in positions)
        is_stalled = stalls.is_stalled(positions) and trainers >= len(self._trainers)
        is_in_the_loader = any(each.waits_in == stalls.IN_THE_LOADER for each in positions)
        # A worker's position may come a moment later.
        self._stalled_since = (self._stalled_since or time.monotonic()) if is_stalled else 0.0
        waited_s = time.monotonic() - self._stalled_since
        is_due = is_stalled and (waited_s > _POSITION_LIFETIME_S or not is_in_the_loader)
        if is_due and not self._told_stall:
            self._told_stall = True
            self._emit(events.Stalled(positions))

    def _thaw_if_its_turn(self) -> None:
        if self._turns_resumed < self.turns_given:
            processes.thaw(self.pid)  # It may have stopped itself after the first signal.

    def _forget_events(self) -> None:
        self.reached: events.Stage = "launch"
        self.turns_given = self._turns_resumed = 0
        self._read_offsets: dict[str, int] = {}
        # This maps each training process to the turn that it awaits.
        self._trainers: dict[str, int] = {}
        self._expected_trainers = 1
        self._finished: dict[str, bool] = {}  # The value says whether the process can go on.
        self._refusal: events.Refused | None = None
        self._held: dict[events.HeldBack, None] = {}
        self._needs_fresh_start: events.StartAfresh | None = None
        self._first_step_ended: float | None = None
        self._positions: dict[str, tuple[float, events.Position]] = {}  # Each has its time.

    def _read_events(self) -> None:
        for path in (self._folder / "events").iterdir():
            for event in self._new_events(path):
                self._handle(path.name, event)

    def _new_events(self, path: Path) -> list[events.ProcessEvent]:
        offset = self._read_offsets.get(path.name, 0)
        with path.open("rb") as file:
            file.seek(offset)
            complete = file.read().rpartition(b"\n")[0]
        if not complete:
            return []
        self._read_offsets[path.name] = offset + len(complete) + 1
        return [decode(line) for line in complete.split(b"\n")]

    def _handle(self, process: str, event: events.ProcessEvent) -> None:
        if isinstance(event, events.Reached):
            self.reached = max(self.reached, event.stage, key=get_args(events.Stage).index)
            if event.stage == "stepping":
                self._first_step_ended = time.time()
                self._trainers[process] = 0
                self._expected_trainers = max(self._expected_trainers, event.ranks)
        elif isinstance(event, events.Turn) and event.has_begun:
            self._turns_resumed = event.number
        elif isinstance(event, events.Turn):
            self._trainers[process] = event.number
        elif isinstance(event, events.Finished):
            self._finished[process] = event.can_go_on
        elif isinstance(event, events.StartAfresh):
            self._needs_fresh_start = event
        elif isinstance(event, events.Position):
            self._positions[process] = time.monotonic(), event
        elif isinstance(event, events.HeldBack):
            self._held[event] = None
        elif isinstance(event, events.Refused):
            self._refusal = event
        elif process == next(iter(self._trainers), None):
            self._emit(event)
