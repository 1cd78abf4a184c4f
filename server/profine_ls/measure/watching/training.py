"""Starts the user's real training, with the watching probe inside it."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.starting import module_name, named_loop
from profine_ls.probe.host.station import write_files
from profine_ls.probe.wire.codec import encode
from profine_ls.probe.wire.watching import MESSAGES, SETTINGS, VARIABLE
from profine_ls.runners.interpreter import find_command
from profine_ls.runners.local import probe_files
from profine_ls.settings.project import RunSettings

# Reading a process's memory holds up its page faults, so it may take only this part of the time.
_MEMORY_PART, _MEMORY_EVERY_S = 0.002, 2.0


class Training:
    """It shares our terminal and nothing else, so it goes on if we die."""

    def __init__(
        self,
        context: Context,
        script: str,
        settings: RunSettings,
        scratch: Path,
        stdout: int | None,
    ) -> None:
        root, self._messages = context.project.root, scratch / MESSAGES
        cwd = root / (settings.cwd or ".")
        if not cwd.is_dir():
            raise ProfineError(f"The working directory {settings.cwd} does not exist.")
        module = module_name(context, script, settings)
        path = os.path.relpath(root / script, cwd)
        target = ["-m", module] if module else [f"./{path}" if path.startswith("-") else path]
        command = [*find_command(root, settings), *target, *(settings.args or [])]
        self._messages.mkdir()
        loop = named_loop(context, script, settings)
        (scratch / SETTINGS).write_text(encode([str(root), loop]), encoding="utf-8")
        write_files(scratch / "probe", probe_files())
        env = {**os.environ, **settings.local_env, **settings.env, VARIABLE: str(scratch)}
        paths = [str(scratch / "probe"), env.get("PYTHONPATH")]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self.process = subprocess.Popen(command, cwd=cwd, env=env, stdout=stdout, close_fds=False)
        self._host_bytes: int | None = None
        self._memory_due = 0.0

    def messages(self) -> Iterator[tuple[str, str, bytes]]:
        """Take the new messages, each with its kind and its process."""
        for path in list(self._messages.glob("*.json")):
            data = path.read_bytes()
            path.unlink()
            kind, process, _ = path.name.split("-")
            yield kind, process, data

    def host_bytes(self) -> int | None:
        """Return the memory of all its processes. On Linux, a shared page counts once."""
        if (began := time.monotonic()) >= self._memory_due:
            with contextlib.suppress(psutil.Error):
                first = psutil.Process(self.process.pid)
                tree = [first, *first.children(recursive=True)]
                self._host_bytes = sum(map(_bytes_of, tree)) or self._host_bytes
            spent_s = time.monotonic() - began
            self._memory_due = began + max(_MEMORY_EVERY_S, spent_s / _MEMORY_PART)
        return self._host_bytes


def _bytes_of(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        is_linux = sys.platform == "linux"
        return int(process.memory_full_info().pss if is_linux else process.memory_info().rss)
    return 0
