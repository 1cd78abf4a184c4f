"""Finds the loops and conditions around a node."""

import ast

from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.syntax import is_main_guard

Loop = ast.For | ast.While


def enclosing_loops(module: Module, node: ast.AST) -> list[Loop]:
    """Return the loops that repeat the node within its own function, innermost first."""
    loops = []
    for ancestor in module.ancestors(node):
        if isinstance(ancestor, Function | ast.Lambda):
            break
        if isinstance(ancestor, Loop) and node in ancestor.body:
            loops.append(ancestor)
        node = ancestor
    return loops


def region_of(module: Module, node: ast.AST) -> Loop | Function | ast.Module:
    """Return the innermost loop or function, each pass of which runs the node at most once."""
    return next(iter(enclosing_loops(module, node)), None) or module.scope_of(node)


def conditions_of(module: Module, node: ast.AST, region: ast.AST) -> list[ast.AST]:
    """Return the branches inside the region that can skip the node, innermost first."""
    conditions: list[ast.AST] = []
    for ancestor in module.ancestors(node):
        if ancestor is region:
            break
        is_branch = isinstance(ancestor, ast.If | ast.IfExp) and node is not ancestor.test
        if isinstance(ancestor, ast.ExceptHandler | ast.match_case) or (
            is_branch and not is_main_guard(ancestor) and not _asks_for_cuda(module, ancestor)
        ):
            conditions.append(ancestor)
        node = ancestor
    return conditions


def _asks_for_cuda(module: Module, branch: ast.AST) -> bool:
    match branch:
        case ast.If(test=ast.Compare(ops=[ast.Eq()], comparators=[ast.Constant("cuda")])):
            return True
    return isinstance(branch, ast.If) and module.callee(branch.test) == "torch.cuda.is_available"
