"""Gives a run clones or copies of the large files, where the kernel cannot refuse a write.

They are made once for a command. A native library that writes through a stand-in then hits those.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator

from .copying import copy_file_or_folder
from .mirror import is_foreign
from .overlay import Overlay, is_within
from .removal import remove_tree

MAX_COPIED_BYTES, MAX_COPIED_FILES = 2_000_000_000, 100_000
_CLONE = {"darwin": ["cp", "-cpR"], "linux": ["cp", "-a", "--reflink=always"]}


class TooLarge(OSError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"this system cannot keep native libraries from changing {name}, and that is too large "
            f"to copy (over {MAX_COPIED_BYTES / 1e9:g} GB or {MAX_COPIED_FILES:,} files in all). "
            "If the script only reads it, list it in `read_in_place` in [tool.profine]."
        )


class Shadow:
    def __init__(self, folder: str, project: str, in_place: list[str]) -> None:
        self._folder, self._project, self._in_place = folder, project, in_place
        self._bytes_left, self._files_left = MAX_COPIED_BYTES, MAX_COPIED_FILES
        self._cloning = _CLONE.get(sys.platform)

    def take_over_stand_ins(self, overlay: Overlay) -> None:
        for location in list(filter(overlay.is_stand_in, _entries(overlay.inside(self._project)))):
            real = overlay.outside(location)
            is_exempt = overlay.is_writable(real) or any(is_within(real, f) for f in self._in_place)
            if not (is_exempt or is_foreign(real)) and os.access(real, os.R_OK):
                copy = self._copy_of(real)
                os.unlink(location)
                os.symlink(copy, location, target_is_directory=os.path.isdir(copy))

    def _copy_of(self, real: str) -> str:
        own = os.path.join(self._folder, hashlib.sha256(os.fsencode(real)).hexdigest()[:16])
        copy = os.path.join(own, os.path.basename(real))
        if not os.path.lexists(copy):
            os.makedirs(own, exist_ok=True)
            # One file goes first, since `cp` would go on failing through a whole dataset.
            trial = next(_files_in(real), real), os.path.join(own, ".trial")
            if not (self._clone(*trial) and self._clone(real, copy)):
                remove_tree(copy)
                self._spend(real)
                if os.path.isdir(real) or os.path.isfile(real):
                    copy_file_or_folder(real, copy)
            _mend_links(real, copy)
        return copy

    def _clone(self, real: str, copy: str) -> bool:
        if self._cloning is None:
            return False
        if subprocess.run([*self._cloning, real, copy], capture_output=True).returncode:
            self._cloning = None
        return self._cloning is not None

    def _spend(self, real: str) -> None:
        for status in map(os.lstat, _files_in(real)):
            self._bytes_left -= min(status.st_size, getattr(status, "st_blocks", 1 << 40) * 512)
            self._files_left -= 1
            if min(self._bytes_left, self._files_left) < 0:
                raise TooLarge(os.path.relpath(real, self._project))


def _entries(top: str) -> Iterator[str]:
    for parent, folders, files in os.walk(top):
        yield from (os.path.join(parent, name) for name in folders + files)


def _files_in(real: str) -> Iterator[str]:
    if os.path.isfile(real):
        yield real
    for parent, _, names in os.walk(real):
        yield from (os.path.join(parent, name) for name in names)


def _mend_links(real: str, copy: str) -> None:
    """Repoint the copied links that lead out of the folder, since relative ones would break."""
    for link in filter(os.path.islink, _entries(copy)):
        target = os.path.realpath(os.path.join(real, os.path.relpath(link, copy)))
        if not is_within(target, real):
            os.unlink(link)
            os.symlink(target, link)
