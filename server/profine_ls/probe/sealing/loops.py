"""Ends an epoch that is a plain loop, by jumping out of it as a debugger can."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Sequence
from types import CodeType, FrameType

from ..evidence.loops import Loop
from ..hub.tracing import Interest, Listener
from ..schedule.remainder import blocks_around
from .seal import Seal

_LOOPS = (ast.For, ast.While)


class LoopCutter(Listener):
    def __init__(self, seal: Seal, loop: Loop) -> None:
        self._seal, self._code, self._node = seal, loop.frame.f_code, loop.node
        self._exit = _line_after(loop)
        self.cuts = 0

    @property
    def can_cut(self) -> bool:
        return self._exit is not None and self._seal.is_tight

    def cut_at_next_pass(self) -> None:
        if self.can_cut and not self.is_listening:
            self.listen()

    def is_running_in(self, stack: Sequence[FrameType]) -> bool:
        first, last = self._node.body[0].lineno, self._node.end_lineno
        return any(f.f_code is self._code and first <= (f.f_lineno or 0) <= last for f in stack)

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if code is self._code else None

    def on_line(self, frame: FrameType) -> None:
        if frame.f_lineno == self._node.lineno:
            self._seal.close()
            with contextlib.suppress(ValueError):
                frame.f_lineno = self._exit  # type: ignore[misc]
                self.cuts += 1
            self.stop_listening()


def _line_after(loop: Loop) -> int | None:
    """Return the line that runs after a loop, or None if its function ends with it."""
    if not isinstance(loop.node, _LOOPS) or loop.node.body[0].lineno == loop.node.lineno:
        return None
    for block, index in blocks_around(loop.frame, loop.node.lineno)[::-1]:
        statement = block[index]
        if isinstance(statement, ast.With):  # A jump would skip its exit.
            return None
        if statement is not loop.node and isinstance(statement, _LOOPS):
            return statement.body[0].lineno
        if index + 1 < len(block):
            return block[index + 1].lineno
    return None
