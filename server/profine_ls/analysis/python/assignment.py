"""Finds which variables are certain to have a value, whichever branches run."""

import ast
from collections.abc import Iterable, Sequence

from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.syntax import variable


def surely_assigned(statements: Sequence[ast.stmt]) -> set[str]:
    """Return the variables that are certain to have a value after the statements."""
    return {name for statement in statements for name in _assigned_by(statement)}


def is_assigned_at(module: Module, name: str, statement: ast.stmt) -> bool:
    """Tell whether the statement's own function is certain to have assigned the name before it."""
    node: ast.AST = statement
    for outer in module.ancestors(statement):
        if isinstance(node, ast.stmt):
            block = module.block_of(node)
            if name in surely_assigned(block[: block.index(node)]) | _set_on_entry(outer):
                return True
        if isinstance(outer, Function):
            return False
        node = outer
    return False


def read_before_assigned(statements: Sequence[ast.stmt], own: Iterable[str] = ()) -> list[ast.expr]:
    """Return the variables, in order, whose values may come from before the statements."""
    found, assigned = [], set(own)
    for statement in statements:
        blocks = [b for _, b in ast.iter_fields(statement) if isinstance(b, list) and _is_block(b)]
        inner = {part for block in blocks for part in block}
        header = [child for child in ast.iter_child_nodes(statement) if child not in inner]
        found += [node for node in _reads(statement, header) if variable(node) not in assigned]
        for block in blocks:
            found += read_before_assigned(block, assigned | _set_on_entry(statement))
        assigned |= _assigned_by(statement)
    return found


def _is_block(items: list[object]) -> bool:
    return bool(items) and isinstance(items[0], ast.stmt)


def _reads(statement: ast.stmt, parts: list[ast.AST]) -> list[ast.expr]:
    nodes = [n for part in parts for n in ast.walk(part)]
    local = _targets(n.target for n in nodes if isinstance(n, ast.comprehension))
    local |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    reads = [
        node
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute) and variable(node)
        if isinstance(node.ctx, ast.Load) or node is getattr(statement, "target", None)
        if (variable(node) or "").partition(".")[0] not in local
    ]
    if not isinstance(statement, ast.AugAssign):
        reads = [node for node in reads if isinstance(node.ctx, ast.Load)]
    return sorted(reads, key=lambda node: (node.lineno, node.col_offset))


def _assigned_by(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Assign():
            return _targets(statement.targets)
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target, value=ast.expr()):
            return _targets([target])
        case ast.With():
            return _set_on_entry(statement) | surely_assigned(statement.body)
        case ast.If():
            return _in_all([statement.body, statement.orelse])
        case ast.Try():
            blocks = [[*statement.body, *statement.orelse], *(h.body for h in statement.handlers)]
            return _in_all(blocks) | surely_assigned(statement.finalbody)
        case ast.FunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return set()


def _in_all(blocks: list[list[ast.stmt]]) -> set[str]:
    jumps = ast.Raise | ast.Return | ast.Continue | ast.Break
    ending = [surely_assigned(b) for b in blocks if not (b and isinstance(b[-1], jumps))]
    return set.intersection(*ending) if ending else set()


def _set_on_entry(node: ast.AST) -> set[str]:
    match node:
        case ast.For():
            return _targets([node.target])
        case ast.With():
            return _targets(item.optional_vars for item in node.items if item.optional_vars)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return {given.arg for given in ast.walk(node.args) if isinstance(given, ast.arg)}
    return set()


def _targets(targets: Iterable[ast.expr]) -> set[str]:
    nodes = (node for target in targets for node in ast.walk(target))
    stores = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    return set(filter(None, map(variable, stores)))
