"""Ends an epoch that is a plain `for` loop.

The loop is started again, as a debugger can, while the first name in its header stands for
something empty. So it ends as if it had run out of items.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from types import CodeType, FrameType
from typing import Any, Callable

from ..evidence.loops import Loop
from ..frames import assign
from ..hub.tracing import Interest, Listener
from .seal import Seal


class LoopCutter(Listener):
    def __init__(self, seal: Seal, loop: Loop) -> None:
        self._seal, self._code, self._node = seal, loop.frame.f_code, loop.node
        self._name = _first_name(loop.node.iter) if isinstance(loop.node, ast.For) else None
        self._restore: Callable[[], object] | None = None
        self.cuts = 0

    @property
    def can_cut(self) -> bool:
        has_own_line = self._name and self._node.body[0].lineno > self._node.iter.end_lineno
        return bool(has_own_line) and self._seal.is_tight

    def cut_at_next_pass(self) -> None:
        if self.can_cut and not self.is_listening:
            self.listen()

    def is_running_in(self, stack: Sequence[FrameType]) -> bool:
        first, last = self._node.body[0].lineno, self._node.end_lineno
        return any(f.f_code is self._code and first <= (f.f_lineno or 0) <= last for f in stack)

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if code is self._code else None

    def on_line(self, frame: FrameType) -> None:
        if self._restore is not None:
            if frame.f_lineno > self._node.iter.end_lineno:  # The loop has gone on after all.
                self._finish(was_cut=False)
        elif frame.f_lineno == self._node.lineno and self._name:
            self._seal.close()
            self._restore = _replace(frame, self._name, _Nothing(partial(self._finish, True)))
            with contextlib.suppress(ValueError, RuntimeWarning):
                frame.f_lineno = self._node.lineno  # type: ignore[misc]

    def _finish(self, was_cut: bool) -> None:
        if self._restore is not None:
            self.stop_listening()
            self._restore()
            self._restore, self.cuts = None, self.cuts + was_cut


class _Nothing:
    """Whatever is called on it or taken from it has no items."""

    def __init__(self, on_iteration: Callable[[], None]) -> None:
        self.__on_iteration = on_iteration

    def __call__(self, *_: object, **__: object) -> _Nothing:
        return self

    def __getattr__(self, _: str) -> _Nothing:
        return self

    def __getitem__(self, _: object) -> _Nothing:
        return self

    def __len__(self) -> int:
        return 0

    def __iter__(self) -> Iterator[Any]:
        self.__on_iteration()
        return iter(())


def _first_name(source: ast.expr) -> str | None:
    """Return the name that an expression begins with, unless it is also used further on."""
    first = source
    while isinstance(first, (ast.Call, ast.Attribute, ast.Subscript)):
        first = first.func if isinstance(first, ast.Call) else first.value
    names = [node.id for node in ast.walk(source) if isinstance(node, ast.Name)]
    return first.id if isinstance(first, ast.Name) and names.count(first.id) == 1 else None


def _replace(frame: FrameType, name: str, value: object) -> Callable[[], object]:
    """Give a variable another value, and return the function that undoes it."""
    code, variables = frame.f_code, frame.f_globals
    if name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        undo = partial(assign, frame, {name: frame.f_locals[name]})
        assign(frame, {name: value})
        return undo
    is_builtin, before = name not in variables, variables.get(name)
    variables[name] = value
    return partial(variables.pop, name) if is_builtin else partial(variables.update, {name: before})
