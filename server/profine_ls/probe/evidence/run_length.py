"""Works out how long the whole training would be, from the loops that are running."""

from __future__ import annotations

import ast
import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

from ..imports import ProjectFiles
from ..wire.evidence import Limit, Planned
from .loops import Loop, all_frames, called_name, running_loops, suspended_loops

_LOGGING = re.compile(r"print|log\w*|info|debug|warn\w*|add_scalars?|set_(postfix|description)\w*")
_BESIDE_LOGGING = re.compile(
    r"append|clear|cpu|detach|float|flush|format|get_last_lr|int|item|items|join|len|max|mean|min"
    r"|perf_counter|reset|round|stack|str|sum|synchronize|time|tolist|update|write|zero_"
)
_EXITS = (ast.Break, ast.Return, ast.Raise)
_TRAINERS_SETTINGS = {
    "transformers.Trainer": ("args.eval_strategy", "args.eval_steps", "args.save_steps"),
    "lightning.Trainer": ("check_val_every_n_epoch", "val_check_interval", "limit_val_batches"),
}
_TRAINERS_SETTINGS["pytorch_lightning.Trainer"] = _TRAINERS_SETTINGS["lightning.Trainer"]
# A larger number is a time or an identity, and differs in each run.
_MAX_LIMIT = 10**9


def planned_steps(files: ProjectFiles, backward_passes: int) -> int | None:
    """Return the total steps, or None if a loop has no known length or may exit early."""
    if (steps := trainers_steps()) is not None:
        return steps
    loops = running_loops(files)
    if backward_passes != 1 or any(map(_may_skip, loops)):
        return None
    total = math.prod(map(Loop.length, loops))
    return int(total) if loops and math.isfinite(total) else None


def trainers_steps() -> int | None:
    for kind, trainer in running_trainers():
        with contextlib.suppress(Exception):  # It may be a subclass of any kind.
            if kind == "transformers.Trainer":
                return int(trainer.state.max_steps)
            return int(trainer.estimated_stepping_batches)
    return None


def trainers_earlier_steps(steps: int) -> int:
    """Return the steps that a trainer had taken before it was resumed, `steps` ago."""
    for kind, trainer in running_trainers():
        with contextlib.suppress(Exception):
            if kind == "transformers.Trainer":
                return max(0, int(trainer.state.global_step) + 1 - steps)
            if len(trainer.optimizers) == 1:  # Lightning counts the steps of each.
                return max(0, int(trainer.global_step) + 1 - steps)
    return 0


def planned_epochs(files: ProjectFiles, loader: Any) -> float:
    """Return how many passes over the loader the running loops make, or infinity if unknown."""
    for kind, trainer in running_trainers():
        is_lightning = kind != "transformers.Trainer"
        epochs = trainer.max_epochs if is_lightning else trainer.state.num_train_epochs
        return epochs if epochs and epochs > 0 else math.inf
    loops = running_loops(files)
    others = [loop for loop in loops if not loop.takes_from(loader)]
    return max(1, math.prod(map(Loop.length, others))) if others != loops else math.inf


def planned_work(files: ProjectFiles, backward_passes: int) -> Planned:
    loops, settings = running_loops(files) + suspended_loops(files), {}
    for kind, trainer in running_trainers():
        for name in _TRAINERS_SETTINGS[kind]:
            owner = trainer.args if name.startswith("args.") else trainer
            settings[name] = str(getattr(owner, name.rpartition(".")[2], None))
    limits = dict.fromkeys(limit for loop in loops for limit in _limits_in(loop))
    lengths = [int(length) for length in map(Loop.length, loops) if math.isfinite(length)]
    return Planned(lengths, len(loops) - len(lengths), backward_passes or 1, list(limits), settings)


def batches_to_take(files: ProjectFiles, loader: Any) -> float:
    """Return how many batches the running loop will take, which may be only part of the loader."""
    loop = next((loop for loop in running_loops(files) if loop.takes_from(loader)), None)
    return math.inf if loop is None else loop.length()


def running_trainers() -> Iterator[tuple[str, Any]]:
    for owner in (frame.f_locals.get("self") for frame in all_frames()):
        for kind in type(owner).__mro__:
            name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
            if name in _TRAINERS_SETTINGS:
                yield name, owner
                return


def _may_skip(loop: Loop) -> bool:
    line = loop.frame.f_lineno
    return any(
        isinstance(node, (ast.Break, ast.Continue, ast.Return))
        or (isinstance(node, ast.If) and node.lineno <= line <= (node.end_lineno or 0))
        for node in ast.walk(loop.node)
    )


def _limits_in(loop: Loop) -> Iterator[Limit]:
    for node in ast.walk(loop.node):
        if isinstance(node, (ast.If, ast.IfExp, ast.While)) and not only_logs(node):
            inner = list(ast.walk(node))
            ends = isinstance(node, ast.While) or any(isinstance(each, _EXITS) for each in inner)
            for number in _numbers_in(loop, node.test):
                yield Limit(loop.file, node.lineno, number, ends)


def _numbers_in(loop: Loop, test: ast.AST) -> Iterator[float]:
    """Yield the limits in a condition. Counters are still 0 or 1, and results are not round."""
    if isinstance(test, (ast.Compare, ast.BinOp, ast.Call)):
        for operand in ast.iter_child_nodes(test):
            is_period = isinstance(operand, ast.BinOp) and isinstance(operand.op, ast.Mod)
            value: Any = None
            if isinstance(operand, ast.expr) and not is_period:
                value = loop.value(operand)
            if type(value) not in (int, float):
                yield from _numbers_in(loop, operand)
            elif 1 < value < _MAX_LIMIT and value == int(value):
                yield value
    elif isinstance(test, (ast.BoolOp, ast.UnaryOp)):
        for operand in ast.iter_child_nodes(test):
            yield from _numbers_in(loop, operand)


def only_logs(node: Any) -> bool:
    if not isinstance(node, ast.If):
        return False
    inner = [each for statement in node.body + node.orelse for each in ast.walk(statement)]
    names = {called_name(each) for each in inner if isinstance(each, ast.Call)}
    others = {name for name in names if not _LOGGING.fullmatch(name)}
    has_exit = any(isinstance(each, (*_EXITS, ast.Continue)) for each in inner)
    return names != others and not has_exit and all(map(_BESIDE_LOGGING.fullmatch, others))
