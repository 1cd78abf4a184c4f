"""Places in the project's code, down to the expression where Python can tell."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..wire.facts import Site


class Instruction(NamedTuple):
    file: str
    line: int
    code: CodeType
    offset: int  # of the instruction

    def describe(self) -> Site:
        span = None
        if hasattr(self.code, "co_positions"):
            positions = itertools.islice(self.code.co_positions(), self.offset // 2, None)
            line, end_line, column, end_column = next(positions)
            span = None
            if line is not None and column is not None:
                span = (line, column, end_line or line, end_column or 0)
        return Site(self.file, self.line, span)


def site_of(file: str, frame: FrameType) -> Instruction:
    return Instruction(file, frame.f_lineno or 1, frame.f_code, frame.f_lasti)


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """A frame and its callers."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def first_argument(frame: FrameType) -> Any:
    """`self` in a method, and in a wrapper that takes it among its `*args`."""
    code, variables = frame.f_code, frame.f_locals
    if code.co_argcount:
        return variables.get(code.co_varnames[0])
    arguments = variables.get("args")
    return arguments[0] if type(arguments) is tuple and arguments else None
