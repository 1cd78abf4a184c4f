"""Removes a scratch folder without touching what its links lead to."""

from __future__ import annotations

import contextlib
import os
import shutil


def remove_tree(folder: str | os.PathLike[str]) -> None:
    # A script may have made a folder read-only. TemporaryDirectory would then chmod through links.
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
