"""Lays a project out in an overlay: small files as copies, the rest as stand-ins.

Copies also protect against writers that bypass Python.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections import deque

from .overlay import Overlay, is_within

_MAX_COPIED_FILE_BYTES = 1_000_000
_MAX_COPIED_BYTES = 64_000_000
_MAX_FOLDER_ENTRIES = 1_000
_MAX_ENTRIES = 5_000
_NEVER_COPIED = {".git", "node_modules", "site-packages"}
_FOREIGN_MARKERS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".profine"}


def build(overlay: Overlay, project: str, file_set: str) -> None:
    """Mirror the project, then lay the files below `file_set` over it."""
    overlay.open_up(project)
    _copy_small_files(overlay, project)
    for parent, folders, names in os.walk(file_set):
        if not (folders or names) and parent != file_set:
            path = os.path.join(project, os.path.relpath(parent, file_set))
            overlay.open_up(os.path.dirname(path))
            os.makedirs(overlay.inside(path), exist_ok=True)
        for name in names:
            source = os.path.join(parent, name)
            path = os.path.join(project, os.path.relpath(source, file_set))
            overlay.open_up(os.path.dirname(path))
            os.makedirs(os.path.dirname(overlay.inside(path)), exist_ok=True)
            location = overlay.for_entry(path)
            if location != path:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(location)
                shutil.copyfile(source, location)


def hide(overlay: Overlay, project: str, paths: list[str]) -> None:
    for name in paths:
        path = os.path.join(project, os.path.normpath(name))
        location = overlay.for_entry(path)
        if is_within(location, overlay.top):  # A shared folder's files are the real ones.
            with contextlib.suppress(FileNotFoundError):
                os.unlink(location)


def is_foreign(path: str) -> bool:
    """Return whether the path is an environment, a cache or git's own folder."""
    has_marker = any(os.path.lexists(os.path.join(path, name)) for name in _FOREIGN_MARKERS)
    return has_marker or os.path.basename(path) in _NEVER_COPIED


def _copy_small_files(overlay: Overlay, project: str) -> None:
    folders = deque([project])
    entries_left, bytes_left = _MAX_ENTRIES, _MAX_COPIED_BYTES
    while folders and entries_left > 0:
        folder = folders.popleft()
        entries = _own_entries(folder)
        if entries is None:
            continue
        overlay.open_up(folder)
        entries_left -= len(entries)
        for entry in entries:
            location = overlay.inside(entry.path)
            if entry.is_symlink() or overlay.is_writable(entry.path):
                continue
            with contextlib.suppress(OSError):
                if entry.name == "__pycache__":
                    os.unlink(location)
                elif entry.is_dir() and entry.name not in _NEVER_COPIED:
                    folders.append(entry.path)
                elif entry.is_file() and entry.stat().st_size <= _MAX_COPIED_FILE_BYTES:
                    bytes_left -= entry.stat().st_size
                    if bytes_left >= 0 and os.access(entry.path, os.R_OK):
                        os.unlink(location)
                        shutil.copy2(entry.path, location)


def _own_entries(folder: str) -> list[os.DirEntry[str]] | None:
    """List a folder, or return None for a dataset, an environment, a cache or an unreadable one."""
    try:
        with os.scandir(folder) as scan:
            entries = list(itertools.islice(scan, _MAX_FOLDER_ENTRIES + 1))
    except OSError:
        return None
    if len(entries) > _MAX_FOLDER_ENTRIES or any(e.name in _FOREIGN_MARKERS for e in entries):
        return None
    return entries
