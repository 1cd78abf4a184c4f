"""Analyzes objects that keep a running total or average."""

import ast

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.python.syntax import (
    self_attribute,
    variable,
    variables_read,
    without_docstring,
)
from profine_ls.rules.base import Module, Program

_ARITHMETIC = ast.BinOp | ast.operator | ast.Name | ast.Attribute | ast.Constant | ast.Tuple


def fields_fed_by(
    program: Program, module: Module, update: ast.Call, value: ast.expr
) -> set[str] | None:
    """Return the attributes that depend on an argument, if the method only does arithmetic."""
    method = program.analysis(CallGraph).target(module, update)
    parameters = method.node.args.args[1:] if method else []
    if method is None or update.args.index(value) >= len(parameters):
        return None
    assignments = []
    for statement in without_docstring(method.node):
        if not isinstance(statement, ast.Assign | ast.AugAssign):
            return None
        for node in list(ast.walk(statement))[1:]:
            if not isinstance(node, _ARITHMETIC | ast.expr_context):
                return None
            if isinstance(getattr(node, "ctx", None), ast.Store) and variable(node):
                assert isinstance(node, ast.expr)
                assignments.append((node, method.module.assigned_value(node) or statement.value))
    fed = {parameters[update.args.index(value)].arg}
    for target, source in assignments * len(assignments):
        # The repetition reaches attributes that depend on later ones.
        if variables_read(source) & fed:
            fed.add(ast.unparse(target))
    return {
        name
        for target, _ in assignments
        if (name := self_attribute(target)) and ast.unparse(target) in fed
    }
