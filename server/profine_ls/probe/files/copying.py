"""Copies files, and keeps sparse files sparse."""

from __future__ import annotations

import errno
import os
import shutil

_CHUNK_BYTES = 1 << 20


def copy_file_or_folder(source: str, target: str) -> None:
    if os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True, copy_function=copy_file)
    else:
        copy_file(source, target)


def copy_file(source: str, target: str) -> None:
    status = os.stat(source)
    if not hasattr(os, "SEEK_DATA") or status.st_blocks * 512 >= status.st_size:
        shutil.copy2(source, target)
        return
    with open(source, "rb", buffering=0) as old, open(target, "wb") as new:
        new.truncate(status.st_size)
        while (start := _next_data(old.fileno(), new.tell())) is not None:
            new.seek(start)
            new.write(old.read(_CHUNK_BYTES))
    shutil.copystat(source, target)


def _next_data(descriptor: int, offset: int) -> int | None:
    try:
        return os.lseek(descriptor, offset, os.SEEK_DATA)
    except OSError as error:
        if error.errno == errno.ENXIO:  # The rest of the file is a hole.
            return None
        raise
