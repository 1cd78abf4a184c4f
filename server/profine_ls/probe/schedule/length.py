"""Works out how many steps the training will take, from how its loops advance over a few steps."""

from __future__ import annotations

import ast
import contextlib
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator

from ..evidence.loops import Loop, called_name, running_loops
from ..evidence.run_length import trainers_earlier_steps, trainers_steps
from ..imports import ProjectFiles
from ..wire.training import Unseen

LOOKS = 4  # It needs to look after this many consecutive steps.

_VARIABLES = (ast.Name, ast.Attribute, ast.Subscript)


class RunLength:
    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._values: dict[ast.AST, list[float]] = defaultdict(list)  # Each look adds one.
        self.steps: int | None = None
        self.steps_per_epoch: float | None = None
        self.early_exits: list[Unseen] = []

    def look(self, step: int, backward_passes: int) -> None:
        """Note the loops' counters. From the last look on, the attributes hold the answer."""
        if (steps := trainers_steps()) is not None:
            self.steps = steps - trainers_earlier_steps(step)
            return
        loops = innermost_first(running_loops(self._files))
        limits, self.early_exits = [], []
        for loop in loops:
            for line, tests, exits_if in _exits(loop):
                left = [self._steps_until(loop, test, exits_if) for test in tests]
                if not any(each == math.inf for each in left):
                    known = [each for each in left if each is not None]
                    # Leaving an inner loop ends only an epoch, unless an outer one ends with it.
                    limits += [(loop, step + max(known))] if known else []
                    self.early_exits += [] if known else [Unseen(loop.file, line, "early_exit")]
        total = self._steps_of_loops(loops, step, backward_passes)
        if any(loop is loops[-1] for loop, _ in limits):
            total = min(total, *(limit for loop, limit in limits if loop is loops[-1]))
        elif limits:
            total = math.inf
        self.steps = round(total) if math.isfinite(total) else None

    def _steps_of_loops(self, loops: list[Loop], step: int, backward_passes: int) -> float:
        if not loops:
            return math.inf
        innermost, length = loops[0], loops[0].length()
        position = _position(innermost)
        passes_a_step = None if position is None else self._rate(innermost.node, position)
        if not passes_a_step and backward_passes == 1 and not _may_skip_the_step(innermost):
            passes_a_step = 1
        may_skip = any(_may_skip_the_step(outer, innermost) for outer in loops[1:])
        if not passes_a_step or may_skip or self._skips(loops):
            return math.inf
        if len(loops) == 1 and position is not None and math.isfinite(length):
            return step + (length - position - 1) // passes_a_step
        if len(loops) > 1 and math.isfinite(length):
            self.steps_per_epoch = length / passes_a_step
        return length / passes_a_step * math.prod(map(Loop.length, loops[1:]))

    def _skips(self, loops: list[Loop]) -> bool:
        """Return whether a `continue` before the step will begin to act, as a counter grows."""
        return any(
            isinstance(node, ast.If)
            and node.lineno < loop.frame.f_lineno
            and any(isinstance(each, ast.Continue) for each in node.body)
            and self._steps_until(loop, node.test, True) not in (None, math.inf)
            for loop in loops
            for node in ast.walk(loop.node)
        )

    def _steps_until(self, loop: Loop, test: ast.expr, outcome: bool) -> float | None:
        """Return the steps until a test has this outcome: infinity for never, None if unknown."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._steps_until(loop, test.operand, not outcome)
        if isinstance(test, ast.BoolOp):
            each = [self._steps_until(loop, part, outcome) for part in test.values]
            known = [steps for steps in each if steps is not None]
            needs_all = isinstance(test.op, ast.And) == outcome
            if needs_all:
                return max(known) if math.inf in known or known == each else None
            return min(known) if known == each or min(known, default=math.inf) < math.inf else None
        is_true = loop.value(ast.Call(ast.Name("bool"), [test], []))
        if isinstance(test, ast.Compare) and len(test.ops) == 1:
            sides = [loop.value(side) for side in (test.left, *test.comparators)]
            if all(type(side) in (int, float) and side % 1 == 0 for side in sides):
                gap = sides[1] - sides[0]
                if rate := self._rate(test, -gap):
                    passes_it = isinstance(test.ops[0], (ast.Gt, ast.Lt)) == outcome
                    is_equality = isinstance(test.ops[0], (ast.Eq, ast.NotEq))
                    steps = gap / rate + (passes_it and not is_equality) - _counts_first(loop, test)
                    return steps if steps >= 0 else 0 if is_true == outcome else math.inf
        if is_true is None or _is_assigned_in(loop, test):
            return None
        return 0 if is_true == outcome else math.inf

    def _rate(self, key: ast.AST, value: float) -> float | None:
        """Note a counter's value, and return how much it usually changes in a step."""
        values = self._values[key]
        values.append(value)
        changes = [later - earlier for earlier, later in zip(values, values[1:])]
        return statistics.median(changes) if len(changes) >= LOOKS - 1 else None


def innermost_first(loops: list[Loop]) -> list[Loop]:
    """Order the running loops, which come by frame and within a frame from the outside."""
    frames = list(dict.fromkeys(loop.frame for loop in loops))
    return [loop for frame in frames for loop in loops[::-1] if loop.frame is frame]


def _position(loop: Loop) -> float | None:
    """Return how many passes a `for` loop has completed, if one of its variables tells."""
    if not isinstance(loop.node, ast.For):
        return None
    with contextlib.suppress(ValueError, TypeError):
        for target, numbers in loop.sequences((range,)):
            return int(numbers.index(loop.value(target)))
        calls = (node for node in ast.walk(loop.node.iter) if isinstance(node, ast.Call))
        if "enumerate" in map(called_name, calls) and isinstance(loop.node.target, ast.Tuple):
            return int(loop.value(loop.node.target.elts[0]))
    return None


def _exits(loop: Loop) -> Iterator[tuple[int, list[ast.expr], bool]]:
    """Yield each way out of a loop: its line, its tests, and the outcome that they all need."""
    if isinstance(loop.node, ast.While):
        yield loop.node.lineno, [loop.node.test], False

    def search(
        node: ast.AST, tests: list[ast.expr], is_nested: bool
    ) -> Iterator[tuple[int, list[ast.expr], bool]]:
        for child in ast.iter_child_nodes(node):
            guards = tests
            if isinstance(node, ast.If):
                is_else = any(child is each for each in node.orelse)
                guards = [*tests, ast.UnaryOp(ast.Not(), node.test) if is_else else node.test]
            if isinstance(child, ast.Return) or (isinstance(child, ast.Break) and not is_nested):
                yield child.lineno, guards, True
            elif not isinstance(child, (ast.FunctionDef, ast.ExceptHandler, ast.expr)):
                is_loop = isinstance(child, (ast.For, ast.While))
                yield from search(child, guards, is_nested or is_loop)

    yield from search(loop.node, [], is_nested=False)


def _counts_first(loop: Loop, test: ast.expr) -> bool:
    """Return whether, from the step on, the loop changes a test's counter before it tests it."""

    def distance(node: ast.expr) -> tuple[bool, int]:
        return node.lineno <= loop.frame.f_lineno, node.lineno

    read = {ast.unparse(node) for node in ast.walk(test) if isinstance(node, _VARIABLES)}
    stores = (node for node in _stores_in(loop) if ast.unparse(node) in read)
    return any(distance(node) < distance(test) for node in stores)


def _stores_in(loop: Loop) -> Iterator[ast.expr]:
    variables = (node for node in ast.walk(loop.node) if isinstance(node, _VARIABLES))
    return (node for node in variables if isinstance(node.ctx, ast.Store))


def _is_assigned_in(loop: Loop, test: ast.expr) -> bool:
    """Return whether the loop assigns to what a test reads, or calls it or one of its methods."""
    read = {ast.unparse(node) for node in ast.walk(test) if isinstance(node, _VARIABLES)}
    methods = (node.func for node in ast.walk(loop.node) if isinstance(node, ast.Call))
    used = (each.value if isinstance(each, ast.Attribute) else each for each in methods)
    return not read.isdisjoint(map(ast.unparse, (*_stores_in(loop), *used)))


def _may_skip_the_step(loop: Loop, inner: Loop | None = None) -> bool:
    """Return whether the step is under a condition in a loop, outside an inner one."""
    line, within = loop.frame.f_lineno, set(ast.walk(inner.node)) if inner else set()
    return any(
        isinstance(node, ast.If) and node.lineno <= line <= (node.end_lineno or 0)
        for node in ast.walk(loop.node)
        if node not in within
    )
