"""Replaces a function with one whose paths are translated."""

from __future__ import annotations

import functools
import operator
import os
import sys
import threading
from typing import Any, Callable

Translate = Callable[[str], str]
_FOLDER_KEYWORDS = {"src": "src_dir_fd", "dst": "dst_dir_fd"}
_state = threading.local()


class _Guarded:
    """Takes the place of a built-in. Unlike a function, it does not bind when stored on a class."""

    def __init__(self, original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._replacement = original, replacement

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if getattr(_state, "busy", False):  # The overlay's own calls need the real paths.
            return self._original(*args, **kwargs)
        _state.busy = True
        try:
            return self._replacement(self._original, *args, **kwargs)
        finally:
            _state.busy = False

    def __reduce__(self) -> tuple[Any, ...]:
        return (operator.getitem, ((self._original,), 0))  # It pickles as the original.


def unguarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that the paths that it uses are not redirected."""
    return _Guarded(function, lambda original, *args, **kwargs: original(*args, **kwargs))


def replace_function(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    if hasattr(owner, name):
        setattr(owner, name, _Guarded(getattr(owner, name), replacement))


def translating(**translators: Translate | None) -> Callable[..., Any]:
    """Return a replacement that translates the leading parameters, given by name and in order."""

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
            location = translate(path if folder is None else os.path.join(path_of(folder), path))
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


def path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
