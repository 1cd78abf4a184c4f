"""What the service holds, and the faults that a test has planted."""

import asyncio
import contextlib
import os
import re
import secrets
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from modal_proto import api_pb2 as api

Status = api.SandboxStatus


def new_id(kind):
    return f"{kind}-{secrets.token_hex(11)}"  # the SDK tells kinds of Sandbox by the length


@dataclass
class Execution:
    process: asyncio.subprocess.Process
    arguments: list
    output: list = field(default_factory=lambda: [bytearray(), bytearray()])
    ended: list = field(default_factory=lambda: [False, False])
    changed: asyncio.Condition = field(default_factory=asyncio.Condition)
    pumps: list = field(default_factory=list)

    def kill(self):
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            os.kill(self.process.pid, signal.SIGKILL)


@dataclass
class Sandbox:
    id: str
    definition: api.Sandbox
    tags: list
    folders: dict  # by the path that the Sandbox would see
    reason: int = 0
    executions: list = field(default_factory=list)
    created: float = field(default_factory=time.monotonic)
    done: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def running(self):
        return [each for each in self.executions if each.process.returncode is None]

    @property
    def result(self):
        status = api.GenericResult.GENERIC_STATUS_TERMINATED if self.reason else 0
        return api.GenericResult(status=status)

    def localized(self, text):
        roots = "|".join(map(re.escape, self.folders))
        return re.sub(rf"(?<![\w/.])({roots})(?![\w-])", lambda m: str(self.folders[m[1]]), text)

    def end(self, reason):
        if not self.reason:
            self.reason = reason
            for execution in self.running:
                execution.kill()
            self.done.set()

    async def enforce_timeouts(self):
        busy = self.created
        while not self.reason:
            now = time.monotonic()
            busy = now if self.running else busy
            if now - self.created > self.definition.timeout_secs:
                self.end(Status.TERMINATION_REASON_TIMEOUT)
            elif now - busy > self.definition.idle_timeout_secs > 0:
                self.end(Status.TERMINATION_REASON_IDLE_TIMEOUT)
            await asyncio.sleep(0.1)


@dataclass
class State:
    folder: Path
    url: str = ""
    files_url: str = ""  # from which the files of Volumes are downloaded
    sandboxes: dict = field(default_factory=dict)
    executions: dict = field(default_factory=dict)
    images: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    blobs: dict = field(default_factory=dict)
    volume_uploads: list = field(default_factory=list)
    volume_batches: list = field(default_factory=list)  # the number of files in each
    runs_build_commands: bool = False  # those that start Python; no image is built
    build_log: str = ""
    last_words: str = ""  # about a Sandbox that has ended
    rates: dict = field(default_factory=dict)
    # Faults.
    has_capacity: bool = True
    refusal: str | None = None  # of each request for a Sandbox
    is_reachable: bool = True
    end_jobs_with: list = field(default_factory=list)  # a termination reason for each next job

    @property
    def alive(self):
        return [sandbox for sandbox in self.sandboxes.values() if not sandbox.reason]
