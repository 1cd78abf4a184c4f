"""Walks the call stack, and finds the project's own lines in it."""

from __future__ import annotations

import inspect
import itertools
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .imports import ProjectFiles
from .wire.facts import Site

PROBE_FOLDER = os.path.dirname(__file__)


class ProjectPaths(dict):  # type: ignore[type-arg]
    """Maps a code object's file name to its path in the project, or to None for a library."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files

    def __missing__(self, filename: str) -> str | None:
        self[filename] = path = self._files.relative(filename)
        return path

    def running_line(self, frame: FrameType | None) -> tuple[str, int]:
        """Return the project's innermost running line, or an empty file name if there is none."""
        while frame is not None:
            path = self[frame.f_code.co_filename]
            if path is not None:
                return path, frame.f_lineno or 0
            frame = frame.f_back
        return "", 0

    def running_frames(self) -> list[FrameType]:
        """Return the project's running frames, outermost first."""
        return [f for f in frames_from(sys._getframe()) if self[f.f_code.co_filename]][::-1]


class Instruction(NamedTuple):
    file: str
    line: int
    code: CodeType
    offset: int

    def describe(self) -> Site:
        """Return this instruction's site, with the expression's span from Python 3.11 on."""
        span = None
        if hasattr(self.code, "co_positions"):
            positions = itertools.islice(self.code.co_positions(), self.offset // 2, None)
            line, end_line, column, end_column = next(positions)
            if line is not None and column is not None:
                span = (line, column, end_line or line, end_column or 0)
        return Site(self.file, self.line, span)


def site_of(file: str, frame: FrameType) -> Instruction:
    return Instruction(file, frame.f_lineno or 1, frame.f_code, frame.f_lasti)


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield a frame and then its callers."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def assign(frame: FrameType, values: dict[str, Any]) -> None:
    """Set variables of a running frame."""
    frame.f_locals.update(values)
    if sys.version_info < (3, 13):  # Until then, a function's variables were only copied there.
        import ctypes

        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def forget_variables() -> None:
    """Drop the copies of the running functions' variables, which would keep their tensors alive.

    Before Python 3.13, reading `f_locals` makes such a copy. One that the script holds stays.
    """
    # After a trace function, Python takes the variables back from that copy.
    has_spare_copies = sys.version_info < (3, 13) and sys.gettrace() is None
    for frame in frames_from(sys._getframe(1)) if has_spare_copies else ():
        is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
        if is_function and sys.getrefcount(frame.f_locals) <= 2:
            frame.f_locals.clear()


def first_argument(frame: FrameType) -> Any:
    """Return `self` of a method, or of a wrapper that takes it among its `*args`."""
    code, variables = frame.f_code, frame.f_locals
    if code.co_argcount:
        return variables.get(code.co_varnames[0])
    arguments = variables.get("args")
    return arguments[0] if type(arguments) is tuple and arguments else None
