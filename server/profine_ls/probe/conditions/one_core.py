"""Gives runs that take turns the same core, since cores differ in speed from moment to moment."""

from __future__ import annotations

import os
import sys
from typing import Any

_STARTS = ("_thread.start", "os.fork", "os.posix_spawn", "os.system", "subprocess.Popen")


class OneCore:
    def __init__(self) -> None:
        self._usual: set[int] | None = None  # The thread has these cores when it is not held.
        self._may_hold = True
        self._is_listening = False

    def begin_turn(self, core: int | None, works_alone: bool) -> None:
        """Move this thread to the core. It is held there only if it does all of the run's work."""
        self.release()
        if sys.platform != "linux" or core not in (cores := os.sched_getaffinity(0)):
            return
        self._usual = cores
        os.sched_setaffinity(0, {core})
        if not (works_alone and self._may_hold):
            self.release()
        elif not self._is_listening:
            self._is_listening = True
            sys.addaudithook(self._hear)

    def release(self) -> None:
        if self._usual is not None and sys.platform == "linux":
            os.sched_setaffinity(0, self._usual)
        self._usual = None

    def _hear(self, event: str, _: tuple[Any, ...]) -> None:
        if event.startswith(_STARTS):  # A new thread or process would be held to the core too.
            self._may_hold = False
            self.release()
