"""Ends a run's processes if the supervisor is killed. A frozen one could never notice that."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys

from . import processes

# It is a shell script, so that it survives whoever kills Profine by name or kills every Python.
_SCRIPT = 'while read -r line; do last=$line; done; [ -z "$last" ] || kill -s KILL -- $last'


class Watchdog:
    """Kills the watched process groups when its pipe closes, however the supervisor has ended."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        if sys.platform != "win32":  # Nothing is frozen on Windows.
            with contextlib.suppress(FileNotFoundError):
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _SCRIPT],
                    bufsize=0,
                    cwd="/",
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )

    def watch(self, roots: list[int]) -> None:
        """Watch these process trees and the supervisor's, in place of those watched so far."""
        if self._process is not None:
            groups = processes.groups_of([os.getpid(), *roots]) - {os.getpgrp(), self._process.pid}
            self._tell(" ".join(f"-{group}" for group in groups))

    def dismiss(self) -> None:
        if self._process is not None:
            self._tell("")
            self._process.communicate()

    def _tell(self, line: str) -> None:
        assert self._process is not None and self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())
