"""The server's end of the link to an agent, which is one process's stdin and stdout."""

import base64
import contextlib
import io
import itertools
import queue
import subprocess
import threading
import time
import zipfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from profine_ls.errors import Cancelled, ProfineError
from profine_ls.probe.wire.codec import decode, encode
from profine_ls.probe.wire.link import BEAT_S, MARK, READY, Beat, Fault, whole_lines
from profine_ls.runners.local import probe_files

_POLL_S = 0.1
_ENDING_S = 60.0  # The agent gets this long to end its runs and give its allocation back.
_REMARKS = 20


class Ending(NamedTuple):
    """This is what is known of why a request got no answer."""

    fault: str | None  # The agent gave this cause.
    was_ready: bool = True  # The agent had started.
    is_closed: bool = False  # If not, the link fell silent.
    remarks: Sequence[str] = ()  # These are the last lines on stderr.


class Link:
    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        script: str,
        patience_s: float,
        explain: Callable[[Ending], ProfineError],
    ) -> None:
        """Start `command`, which is a shell, and give it the script that starts the agent."""
        self._process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must not cut the link before the agent has cleaned up.
        )
        self._patience_s, self._explain = patience_s, explain
        self._numbers, self._heard = itertools.count(1), time.monotonic()
        self._replies: dict[int, queue.SimpleQueue[Any]] = {}
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._remarks: deque[str] = deque(maxlen=_REMARKS)
        self._fault: str | None = None
        self._is_ready = threading.Event()
        self._readers = [_started(self._read), _started(self._read_errors)]
        _started(lambda: self._write(script))

    def send(self, request: object, number: int | None = None) -> int:
        number = number or next(self._numbers)
        self._replies.setdefault(number, queue.SimpleQueue())
        self._outgoing.put(f"{encode([number, request])}\n".encode())
        return number

    def reply_to(self, number: int, cancel: threading.Event | None = None) -> Any:
        """Return the next reply to a request, and raise if it failed or the link is down."""
        while not (cancel and cancel.is_set()):
            has_ended = not self._readers[0].is_alive()
            with contextlib.suppress(queue.Empty):
                reply = self._replies[number].get(timeout=_POLL_S)
                if isinstance(reply, Fault):
                    raise self._explain(Ending(fault=reply.message))
                return reply
            if self._fault is not None:
                raise self._explain(Ending(fault=self._fault))
            if has_ended or self._is_silent:
                self._readers[1].join(_POLL_S * 10 * has_ended)
                remarks = list(self._remarks)
                raise self._explain(Ending(None, self._is_ready.is_set(), has_ended, remarks))
        raise Cancelled

    def close(self) -> None:
        """Close the agent's stdin, and wait until it has cleaned up, unless the link is down."""
        self._outgoing.put(None)
        deadline = time.monotonic() + _ENDING_S
        while self._is_ready.is_set() and not self._is_silent and time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_S)
                break
        self._process.kill()
        self._process.wait()
        self._is_ready.set()

    @property
    def _is_silent(self) -> bool:
        # Logging in and the set-up lines may take any time, and the user can cancel.
        return self._is_ready.is_set() and time.monotonic() - self._heard > self._patience_s

    def _write(self, script: str) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as stdin:
            stdin.write(script.encode())
            stdin.flush()
            self._is_ready.wait()  # The shell might read ahead, and swallow what follows.
            line: bytes | None = _zipped_probe()
            while line is not None:
                stdin.write(line)
                stdin.flush()
                try:
                    line = self._outgoing.get(timeout=BEAT_S)
                except queue.Empty:
                    line = f"{encode([0, Beat()])}\n".encode()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stdout:
            for line in whole_lines(stdout, self._hear):
                self._take(line)

    def _hear(self) -> None:
        self._heard = time.monotonic()

    def _take(self, line: bytes) -> None:
        if line.startswith(READY):
            self._remarks.clear()
            self._is_ready.set()
        elif line.startswith(MARK):
            number, reply = decode(line.removeprefix(MARK))
            if number in self._replies:
                self._replies[number].put(reply)
            elif isinstance(reply, Fault):
                self._fault = self._fault or reply.message

    def _read_errors(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as stderr:
            for line in filter(bytes.strip, stderr):
                self._remarks.append(line.decode(errors="replace").strip())


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _zipped_probe() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, data in probe_files().items():
            archive.writestr(path, data)
    return base64.b64encode(buffer.getvalue()) + b"\n"
