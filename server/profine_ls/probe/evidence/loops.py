"""Finds the loops that are running, and their lengths from the values of their variables."""

from __future__ import annotations

import ast
import functools
import gc
import linecache
import math
import sys
from collections.abc import Iterable, Iterator
from types import FrameType, GeneratorType
from typing import Any, NamedTuple

from ..frames import frames_from
from ..imports import ProjectFiles
from .samplers import true_length

_PASS_THROUGH = ("enumerate", "iter", "list", "reversed", "tqdm", "track")
_PURE = "abs bool ceil float floor int len max min range round size".split()
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Loop(NamedTuple):
    frame: FrameType
    file: str
    node: Any  # It is a `for`, a `while` or a clause of a comprehension.

    def value(self, expression: ast.expr) -> Any:
        """Evaluate an expression here. Return None if that fails or could have a side effect."""
        for node in ast.walk(expression):
            if isinstance(node, (ast.NamedExpr, ast.Await, ast.Yield, *_COMPREHENSIONS)):
                return None
            if isinstance(node, ast.Call) and called_name(node) not in _PURE:
                return None
        try:
            return eval(ast.unparse(expression), self.frame.f_globals, dict(self.frame.f_locals))
        except Exception:  # These are the user's objects.
            return None

    def length(self) -> float:
        """Return the number of iterations, or infinity if it is not known."""
        return math.inf if isinstance(self.node, ast.While) else self._length_of(self.node.iter)

    def takes_from(self, source: object) -> bool:
        parts = () if isinstance(self.node, ast.While) else ast.walk(self.node.iter)
        names = (
            part for part in parts if isinstance(part, (ast.Name, ast.Attribute, ast.Subscript))
        )
        return any(self.value(name) is source for name in names)

    def sequences(self, kinds: tuple[type, ...]) -> list[tuple[ast.expr, Any]]:
        """Return the loop's targets that take their values from a sequence, each with it."""
        found = self._sources(self.node.target, self.node.iter)
        return [(target, items) for target, items in found if isinstance(items, kinds)]

    def computes_with(self, target: ast.expr) -> bool:
        """Return whether the loop's body uses a target for more than conditions and text."""
        names = {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}

        def uses(node: ast.AST) -> bool:
            if isinstance(node, ast.Name):
                return node.id in names and isinstance(node.ctx, ast.Load)
            parts = ast.iter_child_nodes(node)
            is_text = isinstance(node, ast.JoinedStr)
            return not is_text and any(uses(p) for p in parts if p is not getattr(node, "test", 0))

        return any(map(uses, self.node.body))

    def _sources(self, target: ast.expr, source: ast.expr) -> Iterator[tuple[ast.expr, Any]]:
        name = called_name(source) if isinstance(source, ast.Call) and source.args else ""
        arguments = source.args if isinstance(source, ast.Call) else []
        targets = target.elts if isinstance(target, ast.Tuple) else []
        if name == "enumerate" and targets:
            yield from self._sources(targets[-1], arguments[0])
        elif name == "zip" and len(targets) == len(arguments):
            for each in zip(targets, arguments):
                yield from self._sources(*each)
        elif name == "trange":
            yield from self._sources(target, ast.Call(ast.Name("range"), arguments, []))
        elif name in _PASS_THROUGH and name != "enumerate":
            yield from self._sources(target, arguments[0])
        else:
            yield target, self.value(source)

    def _length_of(self, source: ast.expr) -> float:
        if isinstance(source, ast.Call) and source.args:
            name, (first, *others) = called_name(source), source.args
            if name in _PASS_THROUGH:
                return self._length_of(first)
            if name == "zip":
                return min(map(self._length_of, source.args))
            if name == "trange":
                return self._length_of(ast.Call(ast.Name("range"), source.args, []))
            if name == "islice" and others:
                whole = min(self._length_of(first), sys.maxsize)
                length = len(range(int(whole))[slice(*map(self.value, others))])
                return length if length < sys.maxsize // 2 else math.inf
        try:
            return true_length(self.value(source))
        except Exception:  # A stream has no length.
            return math.inf


def running_loops(files: ProjectFiles) -> list[Loop]:
    """Return the running loops in the project's code, innermost frame first."""
    return _loops_of(all_frames(), files)


def suspended_loops(files: ProjectFiles) -> list[Loop]:
    """Return the loops of the project's suspended generators, which may be yielding the batches."""
    generators = (each for each in gc.get_objects() if type(each) is GeneratorType)
    frames = (each.gi_frame for each in generators if each.gi_frame and not each.gi_running)
    return _loops_of(frames, files)


def _loops_of(frames: Iterable[FrameType], files: ProjectFiles) -> list[Loop]:
    loops: dict[Any, Loop] = {}
    for frame in frames:
        file, code = files.relative(frame.f_code.co_filename), frame.f_code
        # Before Python 3.12, a comprehension has a frame of its own inside its function's.
        if file and (code.co_name == "<module>" or not code.co_name.startswith("<")):
            for node in _loops_around(code.co_filename, frame.f_lineno):
                loops.setdefault(node, Loop(frame, file, node))
    return list(loops.values())


def all_frames() -> Iterator[FrameType]:
    return frames_from(sys._getframe(1))


def called_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


@functools.cache
def _loops_around(filename: str, line: int) -> list[Any]:
    loops: list[Any] = []
    for node in ast.walk(parsed(filename)):
        if getattr(node, "lineno", math.inf) <= line <= (getattr(node, "end_lineno", 0) or 0):
            if isinstance(node, _SCOPES):
                loops = []
            elif isinstance(node, (ast.For, ast.While)):
                loops.append(node)
            elif isinstance(node, _COMPREHENSIONS):
                loops += node.generators
    return loops


@functools.cache
def parsed(filename: str) -> ast.AST:
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):  # The code was compiled from other text.
        return ast.Module([], [])
