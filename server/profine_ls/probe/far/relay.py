"""Passes the server's requests on to a second agent, on the one node of an allocation."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import threading
import time
from dataclasses import replace
from typing import Any

from ..wire import link
from ..wire.codec import encode
from .channel import Channel, Refusal
from .slurm import Slurm

_ENDING_S = 20.0
# With these, Lightning and others would take the agent's task for one of the training's ranks.
_OF_THE_TASK = ["NTASKS", "NPROCS", "NTASKS_PER_NODE", "PROCID", "LOCALID"]


class Relay:
    def __init__(
        self, channel: Channel, slurm: Slurm, probe_line: bytes, opened: contextlib.ExitStack
    ) -> None:
        self._channel, self._slurm, self._writing = channel, slurm, threading.Lock()
        hidden = [word for name in _OF_THE_TASK for word in ("-u", f"SLURM_{name}")]
        self._process = subprocess.Popen(
            [*slurm.on_first_node, "env", *hidden, sys.executable, "-c", link.BOOTSTRAP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._is_closing = False
        opened.callback(self._close)
        threading.Thread(target=self._forward, daemon=True).start()
        self._write(probe_line)
        threading.Thread(target=self._beat, daemon=True).start()

    def handle(self, number: int, request: Any) -> None:
        if isinstance(request, link.Confirm):
            self._slurm.require_running()
        if isinstance(request, link.Open):
            request = replace(request, allocation=None)
        self._write(f"{encode([number, request])}\n".encode())

    def _write(self, line: bytes) -> None:
        assert self._process.stdin is not None
        with self._writing, contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def _beat(self) -> None:
        while True:
            time.sleep(link.BEAT_S)
            self._write(f"{encode([0, link.Beat()])}\n".encode())

    def _forward(self) -> None:
        assert self._process.stdout is not None
        said = ""
        for line in self._process.stdout:
            if not line.startswith(link.MARK):
                said = line.decode(errors="replace").strip() or said
            elif line.endswith(b"\n") and not line.startswith(link.READY):
                self._channel.write(line)
        if self._is_closing:
            return
        try:
            self._slurm.require_running()
            cause = f"Profine's process on the node has ended ({said or 'it said nothing'})"
        except Refusal as refusal:
            cause = str(refusal)
        self._channel.reply(0, link.Fault(cause))
        self._channel.close()

    def _close(self) -> None:
        assert self._process.stdin is not None
        self._is_closing = True
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._process.stdin.close()
            self._process.wait(_ENDING_S)
        self._process.terminate()  # srun then ends its step.
