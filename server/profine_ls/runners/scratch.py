"""Gives each command a scratch folder, and removes those that killed commands left behind."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from profine_ls.probe.files.removal import remove_tree

_PREFIX, _LOCK = "profine-", "in-use"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    _remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    try:
        with (folder / "draft").open("w") as lock:
            if _take(lock):  # An unlocked file of the final name would look abandoned.
                (folder / "draft").rename(folder / _LOCK)
            yield folder
    finally:
        remove_tree(folder)


def _remove_abandoned() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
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
