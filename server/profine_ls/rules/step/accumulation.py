"""Recognizes gradients that are summed over several batches before each update."""

import ast
from typing import NamedTuple

from profine_ls.analysis.python.syntax import number
from profine_ls.analysis.steps import Step


class Accumulation(NamedTuple):
    batches: ast.expr  # Each update has this many batches.
    is_last: str  # This code is true for the batch before an update.
    reads: ast.expr | None = None  # The code of `is_last` is made from this expression.


def accumulation_of(step: Step) -> Accumulation | None:
    if not step.loops or len(step.updates) != 1:
        return None
    module, loop, update = step.module, step.loops[0], step.updates[0]
    if not module.is_within(update, loop):
        match loop:
            case ast.For(ast.Name(id=index), ast.Call(ast.Name(id="range"), [count])):
                return Accumulation(
                    count, f"{index} == {ast.unparse(ast.BinOp(count, ast.Sub(), ast.Constant(1)))}"
                )
        return None
    guard = module.parent(module.statement_of(update))
    if not isinstance(guard, ast.If) or module.statement_of(update) not in guard.body:
        return None
    if module.is_within(step.backward, guard):
        return None
    for node in ast.walk(guard.test):
        match node:
            case ast.Compare(ast.BinOp(op=ast.Mod(), right=count), [ast.Eq()], [zero]) if (
                number(zero) == 0
            ):
                return Accumulation(count, ast.unparse(guard.test), guard.test)
    return None
