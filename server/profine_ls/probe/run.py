"""A process's link to its supervisor: the run's description, events, turns and results."""

from __future__ import annotations

import io
import os
import signal
import sys
import time
from typing import Any, NoReturn

from . import clock
from .wire.codec import decode, encode
from .wire.credentials import credentials_in, masked_json
from .wire.events import (
    CORE_FILE,
    SUPERVISED_FLAG,
    Finished,
    ProcessEvent,
    Progress,
    Refused,
    StartAfresh,
    Turn,
)
from .wire.jobs import RunConfig

_POLL_S = 0.002
_PROGRESS_INTERVAL_S = 0.5

# These are taken before the guard replaces them, since the probe's files need no redirection.
_open, _stat, _replace = io.open, os.stat, os.replace


class Run:
    def __init__(self, folder: str) -> None:
        self.started = clock.now()
        self.preloaded_s = 0.0  # A fresh start would add this time for the fork server's imports.
        self.torch_import_s = 0.0  # This much of that time was for torch alone.
        self.preloaded_bytes = 0  # The fork server had this much of its libraries in memory.
        self.folder = folder
        with _open(os.path.join(folder, "run.json"), encoding="utf-8") as file:
            self.config: RunConfig = decode(file.read())
        self._turns_taken = self._plans_taken = 0
        self._last_progress = 0.0

    def emit(self, event: ProcessEvent) -> None:
        path = os.path.join(self.folder, "events", self._process_name())
        # These come between timed steps, and hold no text of the script's.
        text = encode(event) if isinstance(event, (Progress, Turn)) else _encoded(event)
        with _open(path, "a", encoding="utf-8") as file:
            file.write(text + "\n")

    def report_progress(self, phase: str, step: int) -> None:
        now = time.perf_counter()
        if now - self._last_progress >= _PROGRESS_INTERVAL_S:
            self._last_progress = now
            self._exit_if_abandoned()
            self.emit(Progress(phase, step))

    def output_path(self, kind: str, suffix: str = "json") -> str:
        return os.path.join(self.folder, "out", f"{kind}-{self._process_name()}.{suffix}")

    def save(self, kind: str, result: object) -> None:
        path = self.output_path(kind)
        with _open(f"{path}.part", "w", encoding="utf-8") as file:
            file.write(_encoded(result))
        _replace(f"{path}.part", path)

    def append(self, kind: str, line: str) -> None:
        with _open(self.output_path(kind), "a", encoding="utf-8") as file:
            file.write(line + "\n")

    def set_flag(self, name: str) -> None:
        _open(os.path.join(self.folder, "flags", name), "w").close()

    def has_flag(self, name: str) -> bool:
        try:
            _stat(os.path.join(self.folder, "flags", name))
        except OSError:
            return False
        return True

    def wait_for_turn(self) -> int | None:
        """Wait, and return the core on which the run before this one has stopped."""
        self._turns_taken += 1
        self.emit(Turn(self._turns_taken, has_begun=False))
        # Stop at once, or loader workers would work untimed until the supervisor noticed.
        os.killpg(0, signal.SIGSTOP)
        self._wait_for_flag(f"turn-{self._turns_taken}")
        self.emit(Turn(self._turns_taken, has_begun=True))
        with _open(os.path.join(self.folder, "flags", CORE_FILE), encoding="utf-8") as file:
            return int(core) if (core := file.read()) else None

    def wait_for_plan(self) -> Any:
        """Report that this plan is finished, and return the next one once a later job sends it."""
        self._turns_taken, self._plans_taken = 0, self._plans_taken + 1
        self.emit(Finished(can_go_on=True))
        name = f"plan-{self._plans_taken}"
        self._wait_for_flag(name)
        with _open(os.path.join(self.folder, f"{name}.json"), encoding="utf-8") as file:
            return decode(file.read())

    def stop(self, event: Finished | Refused | StartAfresh) -> NoReturn:
        """Send the event and wait to be killed. An exception could be caught, or start a save."""
        for stream in (sys.stdout, sys.stderr):
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        self.emit(event)
        deadline = time.monotonic() + self.config.job.timeout_s
        while time.monotonic() < deadline:
            self._exit_if_abandoned()
            time.sleep(0.1)
        os._exit(1)

    def _wait_for_flag(self, name: str) -> None:
        while not self.has_flag(name):
            self._exit_if_abandoned()
            time.sleep(_POLL_S)

    def _exit_if_abandoned(self) -> None:
        # A launcher may have put this process where the supervisor's signals do not reach.
        if not self.has_flag(SUPERVISED_FLAG):
            os._exit(1)

    @staticmethod
    def _process_name() -> str:
        # Ranks on other machines may share the folder, and a process id.
        return f"{os.environ.get('GROUP_RANK', '0')}-{os.getpid()}"


def _encoded(message: object) -> str:
    """Encode a message with credentials masked, since it may quote the script and is stored."""
    return masked_json(encode(message), credentials_in(os.environ))
