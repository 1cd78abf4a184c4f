"""Gives each command a scratch folder, and removes those that killed commands left behind."""

from __future__ import annotations

import contextlib
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ..files.removal import remove_tree

_PREFIX, _LOCK = "profine-", "in-use"


@contextlib.contextmanager
def scratch_folder(shared: Path | None = None) -> Iterator[Path]:
    """Make it in the temporary folder, or else in a folder that several machines share."""
    # A lock may not reach other machines, so each removes only its own folders.
    prefix = f"{socket.gethostname()}-" if shared else _PREFIX
    parent = shared or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(parent, prefix)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    try:
        with (folder / "draft").open("w") as lock:
            if _take(lock):  # An unlocked file of the final name would look abandoned.
                (folder / "draft").rename(folder / _LOCK)
            yield folder
    finally:
        remove_tree(folder)


def _remove_abandoned(parent: Path, prefix: str) -> None:
    for path in parent.glob(f"{prefix}*"):
        with contextlib.suppress(OSError), (path / _LOCK).open("r+") as lock:
            if not path.is_symlink() and _take(lock):
                remove_tree(path)


def _take(lock: IO[str]) -> bool:
    """Try to lock the file. The system releases the lock when its holder dies."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
