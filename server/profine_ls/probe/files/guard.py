"""Sends Python's file functions, and the common native writers, through the overlay."""

from __future__ import annotations

import builtins
import errno
import functools
import io
import operator
import os
import stat
import sys
import threading
from typing import Any, Callable

from ..imports import ImportWatcher
from .listing import Listing
from .overlay import Overlay

Translate = Callable[[str], str]
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_FOLDER_KEYWORDS = {"src": "src_dir_fd", "dst": "dst_dir_fd"}
_state = threading.local()


class _Guarded:
    """Not a function, because built-ins that are stored on a class must not bind to it."""

    def __init__(self, original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._replacement = original, replacement

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if getattr(_state, "busy", False):  # the overlay's own calls
            return self._original(*args, **kwargs)
        _state.busy = True
        try:
            return self._replacement(self._original, *args, **kwargs)
        finally:
            _state.busy = False

    def __reduce__(self) -> tuple[Any, ...]:
        return (operator.getitem, ((self._original,), 0))  # pickles as the original


def install(overlay: Overlay, imports: ImportWatcher) -> None:
    read, entry, write = overlay.for_reading, overlay.for_entry, overlay.for_writing
    calls = _SpecialCalls(overlay)

    def emptied(path: str) -> str:
        location = entry(path)
        return write(location) if overlay.is_stand_in(location) else location

    replacements: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("access", "chdir", "listdir", "statvfs"), _translating(path=read)),
        **dict.fromkeys(("getxattr", "listxattr"), _translating(path=read)),
        **dict.fromkeys(("mkdir", "mkfifo", "remove", "unlink"), _translating(path=entry)),
        **dict.fromkeys(("chmod", "chown", "truncate", "utime"), _translating(path=write)),
        **dict.fromkeys(("setxattr", "removexattr"), _translating(path=write)),
        **dict.fromkeys(("rename", "replace"), _translating(src=entry, dst=entry)),
        "link": _translating(src=write, dst=entry),
        "rmdir": _translating(path=emptied),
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
            _replace(os, name, replacement)
            for supported in (os.supports_follow_symlinks, os.supports_effective_ids):
                if original in supported:
                    supported.add(getattr(os, name))
    _guard_open(imports.note_read)
    _guard_libraries(overlay, imports)


def _replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    if hasattr(owner, name):
        setattr(owner, name, _Guarded(getattr(owner, name), replacement))


def _translating(**translators: Translate | None) -> Callable[..., Any]:
    """A replacement that translates leading parameters, given by name and in order."""

    def call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        positional, given = list(args), {}
        for index, (name, translate) in enumerate(translators.items()):
            holder: Any = positional if index < len(positional) else kwargs
            key: Any = index if holder is positional else name
            value = holder[key] if holder is positional or key in holder else None
            if translate is None or not isinstance(value, (str, bytes, os.PathLike)):
                continue
            path = os.fsdecode(value)
            folder = kwargs.get(_FOLDER_KEYWORDS.get(name, "dir_fd"), kwargs.get("dir_fd"))
            location = translate(path if folder is None else os.path.join(_path_of(folder), path))
            if location != path:
                holder[key] = os.fsencode(location) if isinstance(value, bytes) else location
                given[holder[key]] = os.fspath(value)
        try:
            return original(*positional, **kwargs)
        except OSError as error:
            if error.filename in given:
                error.filename = given[error.filename]
            raise

    return call


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


class _SpecialCalls:
    """Calls that depend on their flags, or that would reveal stand-ins as links."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self._read = _translating(path=overlay.for_reading)

    def open_descriptor(self, original: Any, path: Any, flags: int, *args: Any, **kw: Any) -> Any:
        translate: Translate = self._overlay.for_reading
        if flags & os.O_CREAT and flags & os.O_EXCL:
            translate = self._overlay.for_entry
        elif flags & _WRITE_FLAGS:
            keep = not flags & os.O_TRUNC
            translate = functools.partial(self._overlay.for_writing, keep_contents=keep)
        return _translating(path=translate)(original, path, flags, *args, **kw)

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
        target = self._overlay.link_target(os.fsdecode(src))
        create = _translating(src=None, dst=self._overlay.for_entry)
        return create(original, target, dst, *args, **kwargs)

    def scandir(self, original: Any, path: Any = os.curdir) -> Any:
        scan = self._read(original, path)
        if path is None or isinstance(path, int):
            return scan
        return Listing(scan, os.fspath(path))

    def _is_stand_in(self, path: Any, folder: int | None) -> bool:
        full = os.path.join("" if folder is None else _path_of(folder), os.fsdecode(path))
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


def _guard_libraries(overlay: Overlay, imports: ImportWatcher) -> None:
    read = overlay.for_reading
    overwrite = functools.partial(overlay.for_writing, keep_contents=False)

    def database(path: str) -> str:
        return path if path == ":memory:" or path.startswith("file:") else overlay.for_writing(path)

    def guard_serialization(module: Any) -> None:
        _replace(module, "_open_zipfile_writer", _translating(name_or_buffer=overwrite))

    def guard_storage(module: Any) -> None:
        _replace(module.UntypedStorage, "from_file", _translating(filename=read))

    def guard_safetensors(module: Any) -> None:
        _replace(module, "serialize_file", _translating(tensor_dict=None, filename=overwrite))
        _replace(module, "safe_open", _translating(filename=read))

    def guard_shutil(module: Any) -> None:
        # Removal by descriptor would wander out of the overlay through a stand-in.
        module._use_fd_functions = False
        if hasattr(module, "_rmtree_impl"):
            module._rmtree_impl = module._rmtree_unsafe

    def guard_old_pathlib(module: Any) -> None:
        # Before 3.11, pathlib keeps its own references to the functions.
        accessor = vars(module).get("_NormalAccessor")
        for name, function in list(vars(accessor).items()) if accessor else []:
            if isinstance(function, type(len)):
                owner = io if function.__module__ in ("io", "_io") else os
                setattr(accessor, name, getattr(owner, function.__name__))

    def guard_early_copy(name: str) -> Callable[[Any], None]:
        return lambda module: setattr(module, name, builtins.open)

    imports.after("torch.serialization", guard_serialization)
    imports.after("torch.storage", guard_storage)
    imports.after("safetensors", guard_safetensors)
    imports.after("sqlite3", lambda db: _replace(db, "connect", _translating(database=database)))
    imports.after("shutil", guard_shutil)
    imports.after("pathlib", guard_old_pathlib)
    imports.after("bz2", guard_early_copy("_builtin_open"))
    imports.after("tarfile", guard_early_copy("bltn_open"))
