"""Wraps the results of `os.scandir`, to hide the overlay's location and its stand-ins."""

from __future__ import annotations

import os
from typing import Any


class Listing:
    def __init__(self, scan: Any, folder: Any) -> None:
        self._scan, self._folder = scan, folder

    def __iter__(self) -> Listing:
        return self

    def __next__(self) -> Any:
        entry = next(self._scan)
        path = os.path.join(self._folder, entry.name)
        return entry if path == entry.path and not entry.is_symlink() else _Entry(entry, path)

    def __enter__(self) -> Listing:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._scan.close()


class _Entry:
    def __init__(self, entry: os.DirEntry[Any], path: Any) -> None:
        self._entry = entry
        self.path = path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return self._entry.is_symlink() and os.path.islink(self.path)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_dir(follow_symlinks=follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_file(follow_symlinks=follow_symlinks or not self.is_symlink())

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._entry.stat(follow_symlinks=follow_symlinks or not self.is_symlink())
