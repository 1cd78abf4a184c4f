"""Reads a tensor operation in either spelling, `torch.f(x, ...)` or `x.f(...)`."""

import ast
from itertools import takewhile
from typing import NamedTuple

from profine_ls.analysis.python.module import Comprehension
from profine_ls.analysis.python.syntax import has_unpacking, is_constant
from profine_ls.rules.base import Module, Program

FUNCTIONAL = "torch.nn.functional"


class Operation(NamedTuple):
    name: str
    subject: ast.expr
    rest: ast.Call  # This is the call without its subject.


def operation_of(module: Module, node: ast.expr) -> Operation | None:
    if not isinstance(node, ast.Call) or has_unpacking(node):
        return None
    library, _, name = (module.callee(node) or "").rpartition(".")
    if library in ("torch", "torch.special", FUNCTIONAL) and node.args:
        return Operation(name, node.args[0], ast.Call(node.func, node.args[1:], node.keywords))
    if not name and isinstance(node.func, ast.Attribute):
        return Operation(node.func.attr, node.func.value, node)
    return None


def runs_with_its_statement(module: Module, node: ast.expr) -> bool:
    statement = module.statement_of(node)
    inner = takewhile(lambda ancestor: ancestor is not statement, module.ancestors(node))
    is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
    return is_simple and not any(isinstance(a, ast.Lambda | Comprehension) for a in inner)


def differentiates_twice(program: Program) -> bool:
    return not all(is_constant(node, False) for _, node in program.uses("create_graph"))
