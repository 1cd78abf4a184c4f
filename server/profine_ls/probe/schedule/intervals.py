"""Finds the work that is due every so many steps or epochs, and makes it come at once.

A condition such as `step % 500 == 0` is passed by jumping into its block, as a debugger can.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import statistics
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, Callable

from ..evidence.loops import Loop, parsed, running_loops
from ..evidence.run_length import only_logs, running_trainers
from ..frames import ProjectPaths
from ..hub.tracing import Interest, Listener
from ..imports import ProjectFiles
from .length import innermost_first


class Interval:
    """Stands for work that comes now and then."""

    def __init__(self, place: tuple[str, int], every: float, counts_epochs: bool = False) -> None:
        self.place, self.every, self.counts_epochs = place, every, counts_epochs
        self.has_come = self.was_timed = False
        self.is_switched_off = False  # The rest of its condition is false, so it never comes.

    @property
    def key(self) -> int:
        """Return a number that stands for the same work in every rank."""
        return zlib.crc32(repr(self.place).encode())

    def make_due(self) -> None:
        raise NotImplementedError

    def withdraw(self) -> None:
        raise NotImplementedError

    def is_running_in(self, stack: Sequence[FrameType]) -> bool:
        raise NotImplementedError


class _Condition(Interval, Listener):
    def __init__(self, loop: Loop, every: float, counts_epochs: bool = False) -> None:
        super().__init__((loop.file, loop.node.lineno), every, counts_epochs)
        self._code, self._node = loop.frame.f_code, loop.node

    def make_due(self) -> None:
        self.listen()

    def withdraw(self) -> None:
        self.stop_listening()

    def is_running_in(self, stack: Sequence[FrameType]) -> bool:
        first, last = self._node.body[0].lineno, self._node.body[-1].end_lineno
        return any(f.f_code is self._code and first <= (f.f_lineno or 0) <= last for f in stack)

    def interest_in(self, code: CodeType) -> Interest:
        return "lines" if code is self._code else None

    def on_line(self, frame: FrameType) -> None:
        node = self._node
        if not node.lineno <= frame.f_lineno <= node.test.end_lineno:
            return
        is_due = Loop(frame, self.place[0], node).value(_when_due(node.test))
        self.is_switched_off = is_due is False
        if is_due and node.body[0].lineno > node.test.end_lineno:
            with contextlib.suppress(ValueError, RuntimeWarning):
                frame.f_lineno = node.body[0].lineno  # type: ignore[misc]
                self.has_come = True
        self.stop_listening()


class _TrainerSetting(Interval):
    """Sets an attribute for one step, which makes a trainer call the function of this name."""

    def __init__(
        self, place: tuple[str, int], every: float, setting: tuple[Any, str, object], function: str
    ) -> None:
        super().__init__(place, every)
        (self._owner, self._name, self._value), self._function = setting, function
        self._usual = getattr(self._owner, self._name)

    @property
    def key(self) -> int:
        return zlib.crc32(f"{self._name} {self.every}".encode())

    def make_due(self) -> None:
        setattr(self._owner, self._name, self._value)
        self.has_come = True

    def withdraw(self) -> None:
        setattr(self._owner, self._name, self._usual)

    def is_running_in(self, stack: Sequence[FrameType]) -> bool:
        return any(frame.f_code.co_name == self._function for frame in stack)


class ConditionFinder(Listener):
    """Listens to a few steps, and sees how fast the counters in their conditions grow."""

    def __init__(self, files: ProjectFiles, step: Callable[[], int]) -> None:
        self._files, self._paths, self._step = files, ProjectPaths(files), step
        self._counts: dict[ast.If, dict[int, float]] = defaultdict(dict)  # The key is the step.
        self._conditions: dict[ast.If, _Condition] = {}

    def interest_in(self, code: CodeType) -> Interest:
        is_own = self._paths[code.co_filename] is not None
        return "lines" if is_own and _periodic_conditions(code.co_filename) else None

    def on_line(self, frame: FrameType) -> None:
        filename = frame.f_code.co_filename
        node = _periodic_conditions(filename).get(frame.f_lineno)
        if node is None or self._step() in self._counts[node]:
            return
        here, modulo = Loop(frame, self._paths[filename], node), _modulo_in(node.test)
        count, period = (here.value(side) for side in (modulo.left, modulo.right))
        if _is_number(count) and _is_number(period):
            self._counts[node][self._step()] = count
            if node not in self._conditions:
                self._conditions[node] = _Condition(here, self._bounded(here, period))

    def found(self) -> Iterator[Interval]:
        self.stop_listening()
        for node, condition in self._conditions.items():
            counts = self._counts[node]
            rises = [counts[step + 1] - counts[step] for step in counts if step + 1 in counts]
            if rises and condition.every > 0 and (rise := statistics.median(rises)) > 0:
                condition.every /= rise
                yield condition

    def _bounded(self, here: Loop, period: float) -> float:
        """Return the period, or what is left of it where the counter starts anew in each epoch."""
        counter = _modulo_in(here.node.test).left
        for loop in running_loops(self._files):
            is_its_own = isinstance(loop.node, ast.For) and loop.frame is here.frame
            if is_its_own and _names(counter) & _names(loop.node.target) == _names(counter):
                starts_due = isinstance(counter, ast.Name)
                return period if period <= loop.length() else loop.length() * starts_due
        return period


def conditions_between_epochs(files: ProjectFiles) -> Iterator[Interval]:
    """Yield the conditions on the counter of the loop around the epoch, outside the epoch."""
    inner, outer, *_ = [*innermost_first(running_loops(files)), None, None]
    if inner is None or outer is None:
        return
    within = set(ast.walk(inner.node))
    names = (node for node in ast.walk(outer.node) if isinstance(node, ast.Name))
    counters = {name.id for name in names if isinstance(name.ctx, ast.Store) and name not in within}
    for node in ast.walk(outer.node):
        if isinstance(node, ast.If) and node not in within and _is_periodic(node):
            modulo = _modulo_in(node.test)
            period = outer.value(modulo.right)
            holds_the_epoch = node.lineno <= outer.frame.f_lineno <= (node.end_lineno or 0)
            counts_epochs = _names(modulo.left) & counters and not holds_the_epoch
            if counts_epochs and _is_number(period) and period > 1:
                yield _Condition(outer._replace(node=node), period, counts_epochs=True)


def trainers_intervals(files: ProjectFiles) -> Iterator[Interval]:
    place = ProjectPaths(files).running_line(sys._getframe())
    for kind, trainer in running_trainers():
        settings = _of_transformers if kind == "transformers.Trainer" else _of_lightning
        with contextlib.suppress(AttributeError, TypeError):  # Releases and subclasses differ.
            yield from (_TrainerSetting(place, *each) for each in list(settings(trainer)))


_Setting = tuple[float, tuple[Any, str, object], str]


def _of_transformers(trainer: Any) -> Iterator[_Setting]:
    args, state, control = trainer.args, trainer.state, trainer.control
    if (getattr(args, "eval_strategy", None) or args.evaluation_strategy) == "steps":
        yield state.eval_steps, (control, "should_evaluate", True), "evaluate"
    if args.save_strategy == "steps":
        yield state.save_steps, (control, "should_save", True), "_save_checkpoint"


def _of_lightning(trainer: Any) -> Iterator[_Setting]:
    if trainer.enable_validation and trainer.val_check_batch < trainer.num_training_batches:
        every = trainer.val_check_batch / trainer.accumulate_grad_batches
        batches = trainer.accumulate_grad_batches
        yield every, (trainer, "val_check_batch", batches), "on_advance_end"
    for saver in trainer.checkpoint_callbacks:
        if every := getattr(saver, "_every_n_train_steps", 0):
            yield every, (saver, "_every_n_train_steps", 1), "_save_checkpoint"


@functools.cache
def _periodic_conditions(filename: str) -> dict[int, ast.If]:
    """Return a file's conditions that hold once in a period, by each line of their test."""
    nodes = (node for node in ast.walk(parsed(filename)) if isinstance(node, ast.If))
    return {
        line: node
        for node in filter(_is_periodic, nodes)
        for line in range(node.lineno, (node.test.end_lineno or 0) + 1)
    }


def _is_periodic(node: ast.If) -> bool:
    return any(map(_modulo_tested_by, ast.walk(node.test))) and not only_logs(node)


def _modulo_in(test: ast.expr) -> ast.BinOp:
    return next(filter(None, map(_modulo_tested_by, ast.walk(test))))


def _modulo_tested_by(node: ast.AST) -> ast.BinOp | None:
    """Return `a % b` from `a % b == c` or `not a % b`."""
    tested = None
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq):
        tested = node.left
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        tested = node.operand
    return tested if isinstance(tested, ast.BinOp) and isinstance(tested.op, ast.Mod) else None


def _when_due(test: ast.expr) -> ast.expr:
    """Return the test as it will be when it is due, with every comparison of its counter true."""
    counter = ast.unparse(_modulo_in(test).left).split()[0].lstrip("(")

    class Due(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            parts = map(ast.unparse, ast.walk(node)) if isinstance(node, ast.Compare) else ()
            if _modulo_tested_by(node) or counter in parts:
                return ast.Constant(True)
            return self.generic_visit(node)

    return ast.Call(ast.Name("bool"), [Due().visit(copy.deepcopy(test))], [])


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
