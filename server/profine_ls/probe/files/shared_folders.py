"""Lets a shared folder keep only what the script finished writing before training began."""

from __future__ import annotations

import contextlib
import glob
import json
import mmap
import os
import shutil
import sys
from collections.abc import Iterator

from ..wire.events import SEALED_FLAG
from ..wire.jobs import RunConfig
from .overlay import Overlay, is_within
from .removal import remove_tree
from .translation import path_of, unguarded

_CONTENTS = "new-folders.json"
_SEALED = os.path.join("flags", SEALED_FLAG)
_MAP_FIXED = 0x10

Contents = dict[str, list[int]]


@unguarded
def stop_sharing(overlay: Overlay, config: RunConfig, run_folder: str) -> None:
    """Redirect the shared files that are still open for writing to copies in the overlay.

    Also record what each new shared folder holds at this point.
    """
    if not (config.shared or config.new_shared):
        return
    descriptors, mappings = dict(_files_open_for_writing()), list(_shared_mappings())
    unfinished = {*descriptors.values(), *(path for path, *_ in mappings)}
    for path in unfinished:
        is_shared = any(is_within(path, folder) for folder in config.shared)
        if is_shared and not overlay.is_writable(path) and os.path.isfile(path):
            copy = overlay.for_writing(path)
            for descriptor in (number for number, name in descriptors.items() if name == path):
                _reopen(descriptor, copy)
            for mapping in (rest for name, *rest in mappings if name == path):
                _map_again(copy, *mapping)
            if path in overlay.created:  # The real training would take it for a whole one.
                os.unlink(path)
    finished = {
        folder: _contents_of(overlay.inside(folder))
        for folder in config.new_shared
        if not any(is_within(path, overlay.inside(folder)) for path in unfinished)
    }
    record = os.path.join(run_folder, _CONTENTS)
    with open(draft := f"{record}.{os.getpid()}", "w", encoding="utf-8") as file:
        json.dump(finished, file)
    with contextlib.suppress(FileExistsError):  # Another rank was first.
        os.link(draft, record)


def publish_new(overlay: Overlay, config: RunConfig, run_folder: str) -> None:
    """Move the shared folders that the script created out of the overlay, to their real paths."""
    record, is_sealed = os.path.join(run_folder, _CONTENTS), os.path.join(run_folder, _SEALED)
    before_training: dict[str, Contents] | None = {} if os.path.exists(is_sealed) else None
    with contextlib.suppress(FileNotFoundError), open(record, encoding="utf-8") as file:
        before_training = json.load(file)
    for folder in config.new_shared:
        location = overlay.inside(folder)
        if os.path.lexists(folder) or not (now := _contents_of(location)):
            continue
        then = now if before_training is None else before_training.get(folder)
        if then and all(now.get(path) == stamp for path, stamp in then.items()):
            for path in sorted(now.keys() - then.keys(), reverse=True):
                remove = os.unlink if now[path] else os.rmdir
                remove(path)
            _move_out(overlay, location, folder)


def _move_out(overlay: Overlay, location: str, folder: str) -> None:
    overlay.detach(location)
    draft = f"{folder}.{os.getpid()}.part"  # The rename means that nobody sees a half-moved folder.
    try:
        os.makedirs(os.path.dirname(folder), exist_ok=True)
        shutil.move(location, draft)
        os.rename(draft, folder)
    except OSError:  # The next run makes it again.
        remove_tree(draft)


def _contents_of(folder: str) -> Contents:
    """Return the size and modification time of each file, and an empty list for each folder."""
    contents: Contents = {}
    for parent, folders, files in os.walk(folder):
        contents[parent] = []
        for path in (os.path.join(parent, name) for name in (*files, *folders)):
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(path)
                contents[path] = [status.st_size, status.st_mtime_ns]
    return contents


def _files_open_for_writing() -> Iterator[tuple[int, str]]:
    if sys.platform != "win32":
        import fcntl

        for descriptor in (int(os.path.basename(path)) for path in glob.glob("/dev/fd/*")):
            with contextlib.suppress(OSError):
                if fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                    yield descriptor, path_of(descriptor)


def _shared_mappings() -> Iterator[tuple[str, int, int, int]]:
    """Yield the path, address, size and offset of each writable mapping, as of an `np.memmap`."""
    with contextlib.suppress(FileNotFoundError), open("/proc/self/maps", "rb") as maps:
        for addresses, mode, offset, _, _, *path in (line.split(maxsplit=5) for line in maps):
            if mode == b"rw-s" and path:
                start, end = (int(address, 16) for address in addresses.split(b"-"))
                yield os.fsdecode(path[0].rstrip(b"\n")), start, end - start, int(offset, 16)


def _reopen(descriptor: int, copy: str) -> None:
    import fcntl

    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR | os.O_APPEND)
    replacement = os.open(copy, flags)
    os.lseek(replacement, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(replacement, descriptor, os.get_inheritable(descriptor))
    os.close(replacement)


def _map_again(copy: str, address: int, size: int, offset: int) -> None:
    import ctypes

    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
    with open(copy, "r+b") as file:
        place = ctypes.c_void_p(address), ctypes.c_size_t(size)
        ctypes.CDLL(None).mmap(*place, access, flags, file.fileno(), ctypes.c_long(offset))
