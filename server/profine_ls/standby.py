"""Holds one command's live runs for the next, in a server that outlasts its commands."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

_POLL_S = 1.0


@dataclass(frozen=True)
class Waiting:
    identity: object  # Only a command with an equal one may take it.
    held: object
    close: Callable[[], None]
    description: str
    seconds: float
    is_in_the_way: Callable[[], bool]
    ended: threading.Event = field(default_factory=threading.Event)


class Standby:
    def __init__(self) -> None:
        self.waiting: Waiting | None = None
        # Closing holds the lock too, so that no run starts before the memory is free.
        self._lock = threading.RLock()

    def keep(self, waiting: Waiting) -> None:
        with self._lock:
            self.stop()
            self.waiting = waiting
        threading.Thread(target=self._stop_in_time, args=[waiting], daemon=True).start()

    def take(self, identity: object) -> Waiting | None:
        """Hand over what waits, if it has this identity. The caller must then close it."""
        with self._lock:
            if (waiting := self.waiting) is None or waiting.identity != identity:
                return None
            self.waiting = None
            waiting.ended.set()
            return waiting

    def stop(self, only: Waiting | None = None) -> None:
        with self._lock:
            if (waiting := self.waiting) is not None and (only is None or only is waiting):
                self.waiting = None
                try:
                    waiting.close()
                finally:
                    waiting.ended.set()

    def _stop_in_time(self, waiting: Waiting) -> None:
        deadline = time.monotonic() + waiting.seconds
        while not waiting.ended.wait(_POLL_S):
            if time.monotonic() > deadline or waiting.is_in_the_way():
                self.stop(only=waiting)
