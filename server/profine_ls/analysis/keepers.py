"""Finds the line that holds on to tensors from step to step."""

import ast
from collections.abc import Collection, Iterator

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import last_name, method_name, names_in, same
from profine_ls.records.base import Location

_ADDING_METHODS = {"append", "appendleft", "extend", "insert", "setdefault", "update"}
_LEAVES_THE_GRAPH = {"item", "detach", "numpy", "tolist"}


def find_keeper(
    program: Program, containers: Collection[str], ran: Collection[tuple[str, int]]
) -> Location | None:
    """A line that ran and adds to a growing container, or else sums the loss with its graph."""
    for find in (lambda module: _additions(module, containers), _running_sums):
        for module in program.modules.values():
            for line in find(module):
                if (module.path, line) in ran:
                    return Location(file=module.path, line=line)
    return None


def _additions(module: Module, containers: Collection[str]) -> Iterator[int]:
    targets = [node.target for node in module.nodes(ast.AugAssign)]
    changed: list[ast.expr] = [
        n for n in module.nodes(ast.Subscript) if isinstance(n.ctx, ast.Store)
    ]
    changed += [n.value for n in module.nodes(ast.Attribute) if n.attr in _ADDING_METHODS]
    for node in (*targets, *changed):
        while isinstance(node, ast.Subscript):
            node = node.value
        if last_name(node) in containers:
            yield node.lineno


def _running_sums(module: Module) -> Iterator[int]:
    backward = (node.value for node in module.nodes(ast.Attribute) if node.attr == "backward")
    losses = {name for node in backward for name in names_in(node)}
    sums: list[tuple[ast.expr, ast.expr]] = [
        (n.target, n.value) for n in module.nodes(ast.AugAssign)
    ]
    for node in module.nodes(ast.Assign):
        if isinstance(node.value, ast.BinOp) and same(node.targets[0], node.value.left):
            sums.append((node.targets[0], node.value.right))
    for total, term in sums:
        is_plain = _LEAVES_THE_GRAPH.isdisjoint(map(method_name, ast.walk(term)))
        if is_plain and names_in(term) & losses and last_name(total) not in losses:
            yield total.lineno
