"""Redirects Python's file functions through the overlay."""

from __future__ import annotations

import builtins
import errno
import functools
import io
import os
import stat
from typing import Any, Callable

from ..imports import ImportWatcher
from .copying import copy_file_or_folder
from .libraries import guard_libraries
from .listing import Listing
from .overlay import Overlay, is_within
from .translation import Translate, path_of, replace_function, translating

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def install(overlay: Overlay, imports: ImportWatcher) -> None:
    read, entry, write = overlay.for_reading, overlay.for_entry, overlay.for_writing
    calls = _SpecialCalls(overlay)

    def emptied(path: str) -> str:
        location = entry(path)
        return write(location) if overlay.is_stand_in(location) else location

    replacements: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("access", "chdir", "listdir", "statvfs"), translating(path=read)),
        **dict.fromkeys(("getxattr", "listxattr"), translating(path=read)),
        **dict.fromkeys(("mkdir", "mkfifo", "remove", "unlink"), translating(path=entry)),
        **dict.fromkeys(("chflags", "lchflags", "lchmod", "lchown"), translating(path=write)),
        **dict.fromkeys(("chmod", "chown", "utime"), calls.change_attributes),
        **dict.fromkeys(("setxattr", "removexattr"), calls.change_attributes),
        **dict.fromkeys(("rename", "replace"), calls.rename),
        "fchmod": lambda _, fd, *a, **k: calls.change_attributes(os.chmod, fd, *a, **k),
        "fchown": lambda _, fd, *a, **k: calls.change_attributes(os.chown, fd, *a, **k),
        "truncate": translating(path=write),
        "link": translating(src=write, dst=entry),
        "rmdir": translating(path=emptied),
        "open": calls.open_descriptor,
        "stat": calls.stat,
        "lstat": calls.stat,
        "readlink": calls.readlink,
        "symlink": calls.symlink,
        "scandir": calls.scandir,
    }
    for name, replacement in replacements.items():
        if hasattr(os, name):
            original = getattr(os, name)
            replace_function(os, name, replacement)
            for supported in (os.supports_follow_symlinks, os.supports_effective_ids):
                if original in supported:
                    supported.add(getattr(os, name))
    _guard_open(imports.note_read)
    guard_libraries(overlay, imports)


class _SpecialCalls:
    """Replaces the calls that depend on their flags, or that would reveal stand-ins as links."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self._read = translating(path=overlay.for_reading)

    def open_descriptor(self, original: Any, path: Any, flags: int, *args: Any, **kw: Any) -> Any:
        translate: Translate = self._overlay.for_reading
        if flags & os.O_CREAT and flags & os.O_EXCL:
            translate = self._overlay.for_entry
        elif flags & _WRITE_FLAGS:
            keep = not flags & os.O_TRUNC
            translate = functools.partial(self._overlay.for_writing, keep_contents=keep)
        return translating(path=translate)(original, path, flags, *args, **kw)

    def stat(self, original: Any, path: Any, **kwargs: Any) -> Any:
        result = self._read(original, path, **kwargs)
        if stat.S_ISLNK(result.st_mode) and self._is_stand_in(path, kwargs.get("dir_fd")):
            return self._read(os.stat, path, dir_fd=kwargs.get("dir_fd"))
        return result

    def readlink(self, original: Any, path: Any, **kwargs: Any) -> Any:
        if self._is_stand_in(path, kwargs.get("dir_fd")):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), path)
        target = self._read(original, path, **kwargs)
        return self._overlay.outside(target) if isinstance(target, str) else target

    def symlink(self, original: Any, src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        overlay, target = self._overlay, os.fsdecode(src)

        def link(location: Any, /, *args: Any, **kwargs: Any) -> Any:
            is_shared = overlay.is_shared(os.fsdecode(location))
            leads_to = overlay.outside(target) if is_shared else overlay.link_target(target)
            return original(leads_to, location, *args, **kwargs)

        return translating(dst=overlay.for_entry)(link, dst, *args, **kwargs)

    def rename(self, original: Any, src: Any, dst: Any, **kwargs: Any) -> Any:
        overlay = self._overlay

        def move(source: Any, target: Any, **kwargs: Any) -> Any:
            was_shared, is_shared = (overlay.is_shared(os.fsdecode(p)) for p in (source, target))
            if is_shared and not was_shared:
                overlay.detach(os.fsdecode(source))
            elif was_shared and not is_shared:
                # The only copy must not be deleted with the scratch folder.
                copy = f"{os.fsdecode(target)}.{os.getpid()}"
                copy_file_or_folder(os.fsdecode(source), copy)
                source = copy
            return original(source, target, **kwargs)

        return translating(src=overlay.for_entry, dst=overlay.for_entry)(move, src, dst, **kwargs)

    def change_attributes(self, original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        """Change attributes in the overlay, even through a descriptor of the real file."""
        overlay = self._overlay
        if isinstance(path, int) and os.name == "posix" and os.path.exists(real := path_of(path)):
            path = path if is_within(real, overlay.top) or overlay.is_writable(real) else real
        return translating(path=overlay.for_writing)(original, path, *args, **kwargs)

    def scandir(self, original: Any, path: Any = os.curdir) -> Any:
        scan = self._read(original, path)
        if path is None or isinstance(path, int):
            return scan
        return Listing(scan, os.fspath(path))

    def _is_stand_in(self, path: Any, folder: int | None) -> bool:
        full = os.path.join("" if folder is None else path_of(folder), os.fsdecode(path))
        return self._overlay.is_stand_in(self._overlay.for_reading(full))


def _guard_open(note_read: Callable[[str], None]) -> None:
    original = io.open

    def opener(path: str, flags: int) -> int:
        descriptor = os.open(path, flags, 0o666)
        if not flags & _WRITE_FLAGS:
            note_read(os.fsdecode(path))
        return descriptor

    class Open:
        def __call__(self, file: Any, *args: Any, **kwargs: Any) -> Any:
            # Through an opener, the file object keeps the name that the script gave.
            if len(args) < 7 and kwargs.get("opener") is None:
                kwargs["opener"] = opener
            return original(file, *args, **kwargs)

        def __reduce__(self) -> str:
            return "open"

    guarded = functools.update_wrapper(Open(), original)
    for module in (builtins, io):
        vars(module)["open"] = guarded
