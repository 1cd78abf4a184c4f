"""Carries out the server's requests on this machine, or from here on an allocation's nodes."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import threading
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..host.scratch import scratch_folder
from ..host.station import Station, failure_of
from ..wire import link
from ..wire.codec import decode, encode
from ..wire.jobs import PROJECT_MARK, Job, Machine
from .channel import Channel, Refusal
from .slurm import Slurm

_ENDING_S = 15.0


class Bench:
    def __init__(
        self,
        channel: Channel,
        slurm: Slurm | None,
        probe: Mapping[str, bytes],
        opened: contextlib.ExitStack,
    ) -> None:
        self._channel, self._slurm, self._probe, self._opened = channel, slurm, probe, opened
        self._supervisors: dict[int, subprocess.Popen[bytes]] = {}

    def handle(self, number: int, request: Any) -> None:
        """Begin on a request. Its replies come from a thread, since a dead link blocks them."""
        replies: Iterator[object]
        if isinstance(request, link.Stop):
            return _stop(self._supervisors[number])
        if isinstance(request, link.Open):
            replies = iter([self._open(request)])
        elif isinstance(request, link.Put):
            files = {path: base64.b64decode(data) for path, data in request.files.items()}
            return self._station.put(request.name, files)
        elif isinstance(request, link.Execute):
            supervisor = self._supervisors[number] = self._start(request.job)
            replies = self._events(supervisor)
        elif isinstance(request, link.Fetch):
            replies = self._chunks(request)
        elif isinstance(request, link.Inspect):
            replies = self._inspect(request.code)
        else:
            replies = self._confirm()
        return threading.Thread(target=self._answer, args=(number, replies), daemon=True).start()

    def _answer(self, number: int, replies: Iterator[object]) -> None:
        try:
            for reply in replies:
                self._channel.reply(number, reply)
        except (Refusal, OSError) as error:
            self._channel.reply(number, link.Fault(str(error)))

    def _open(self, request: link.Open) -> link.Opened:
        slurm = self._slurm
        scratch = self._opened.enter_context(
            scratch_folder(slurm.shared_scratch if slurm else None)
        )
        folder = os.environ.pop(link.FOLDER, None)
        if folder and not os.path.isdir(folder):
            raise Refusal(f"The node does not see {folder}")
        folder = folder and os.path.realpath(folder)
        self._project = project = Path(folder or scratch / "project")
        project.mkdir(exist_ok=True)
        self._launcher = _located(request.launcher)
        machine = Machine(str(project), self._launcher or [sys.executable], str(scratch))
        if slurm is not None:
            slurm.require_shared([str(scratch), str(project)])
            machine = replace(machine, node_scratch=slurm.node_scratch)
        self._station = Station(machine, self._probe)
        self._opened.callback(self._close)
        differing = [p for p, digest in request.digests.items() if _digest(project / p) != digest]
        return link.Opened(folder, sys.executable, differing, is_spread=slurm is not None)

    def _start(self, job: Job) -> subprocess.Popen[bytes]:
        job = decode(encode(job).replace(PROJECT_MARK, encode(str(self._project))[1:-1]))
        if self._project.is_relative_to(self._station.machine.scratch):
            (self._project / job.cwd).mkdir(parents=True, exist_ok=True)
        if self._slurm is not None:
            command = self._slurm.on_every_node(self._launcher)
            self._station.machine = replace(self._station.machine, command=command)
        return self._station.start(job)

    def _events(self, supervisor: subprocess.Popen[bytes]) -> Iterator[object]:
        assert supervisor.stdout is not None
        yield from map(decode, supervisor.stdout)
        supervisor.wait()
        if self._slurm is not None:
            self._slurm.end_runs()
        failure = failure_of(supervisor)
        yield link.Fault(failure) if failure else link.Done()

    def _chunks(self, request: link.Fetch) -> Iterator[object]:
        for chunk in self._station.fetch(request.address, request.name):
            yield link.Chunk(base64.b64encode(zlib.compress(chunk, 1)).decode())
        yield link.Done()

    def _inspect(self, code: str) -> Iterator[object]:
        command = [*(self._slurm.on_first_node if self._slurm else ()), sys.executable, "-c", code]
        answer = subprocess.run(
            command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if answer.returncode:
            raise Refusal(answer.stderr.strip().rpartition("\n")[2])
        yield link.Done(answer.stdout)

    def _confirm(self) -> Iterator[object]:
        if self._slurm is not None:
            self._slurm.require_running()
        yield link.Done()

    def _close(self) -> None:
        for supervisor in self._supervisors.values():
            _stop(supervisor)
        for supervisor in self._supervisors.values():
            # On a dead link nobody takes its events, so it may be unable to end by itself.
            with contextlib.suppress(subprocess.TimeoutExpired):
                supervisor.wait(_ENDING_S)
            supervisor.kill()
        self._station.close()


def _stop(supervisor: subprocess.Popen[bytes]) -> None:
    assert supervisor.stdin is not None
    supervisor.stdin.close()


def _located(launcher: list[str]) -> list[str]:
    """Find a launcher's program beside this interpreter, or else on the PATH."""
    if not launcher:
        return []
    program, *arguments = launcher
    found = shutil.which(program, path=os.path.dirname(sys.executable)) or shutil.which(program)
    if found is None:
        raise Refusal(f"The launcher {program} is neither beside {sys.executable} nor on the PATH")
    return [found, *arguments]


def _digest(file: Path) -> str | None:
    with contextlib.suppress(OSError):
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return None
