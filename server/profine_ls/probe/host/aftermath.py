"""Inspects a run's overlay after the run has ended."""

from __future__ import annotations

import os
import re
from collections import Counter

from ..files.overlay import Overlay, is_within

_MIN_PREPARED_BYTES = 5_000_000
_DENIED = re.compile(r"Permission denied|errno = 13")
_PATH = re.compile(r"""['"]([^'"]+)['"]|([^\s'":,()]*[./][^\s'":,()]+)""")


def prepared_folders(overlay: Overlay, project: str, start: float, end: float) -> dict[str, int]:
    """Return the bytes that the script wrote between two times, by folder of the project."""
    sizes: Counter[str] = Counter()
    top = overlay.inside(project)
    for parent, _, names in os.walk(top):
        for name in names if parent != top else ():
            status = os.lstat(os.path.join(parent, name))
            if start < status.st_ctime <= end:
                sizes[os.path.relpath(parent, top).split(os.sep)[0]] += status.st_size
    return {folder: size for folder, size in sizes.items() if size >= _MIN_PREPARED_BYTES}


def written_logs(overlay: Overlay, project: str, start: float) -> list[str]:
    """Return the logs that the script wrote, which may explain a failure but will be deleted."""
    top = overlay.inside(project)
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(top) for name in names)
    logs = (p for p in paths if p.endswith((".log", ".err")) and os.lstat(p).st_ctime > start)
    return sorted(os.path.relpath(path, top) for path in logs if not os.path.islink(path))


def guarded_path(overlay: Overlay, cwd: str, output: str) -> str | None:
    """Return a path that the output says was denied, although the user may write to it."""
    for line in filter(_DENIED.search, reversed(output.splitlines())):
        for name in (quoted or bare for quoted, bare in reversed(_PATH.findall(line))):
            real = os.path.realpath(os.path.join(cwd, name))
            existing = real if os.path.lexists(real) else os.path.dirname(real)
            is_guarded = not (is_within(real, overlay.top) or overlay.is_writable(real))
            if is_guarded and os.access(existing, os.W_OK):
                return str(name)
    return None
