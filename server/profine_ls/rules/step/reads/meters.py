"""Objects that keep a running total or average."""

import ast

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.python.syntax import self_attribute, variable, variables_read
from profine_ls.rules.base import Module, Program

_ARITHMETIC = ast.BinOp | ast.operator | ast.Name | ast.Attribute | ast.Constant | ast.Tuple


def fields_fed_by(
    program: Program, module: Module, update: ast.Call, value: ast.expr
) -> set[str] | None:
    """The attributes that depend on an argument. None unless the method only does arithmetic."""
    method = program.analysis(CallGraph).target(module, update)
    parameters = method.node.args.args[1:] if method else []
    if method is None or update.args.index(value) >= len(parameters):
        return None
    body = method.node.body[1:] if ast.get_docstring(method.node) else method.node.body
    assignments = []
    for statement in body:
        if not isinstance(statement, ast.Assign | ast.AugAssign):
            return None
        for node in list(ast.walk(statement))[1:]:
            if not isinstance(node, _ARITHMETIC | ast.expr_context):
                return None
            if isinstance(getattr(node, "ctx", None), ast.Store) and variable(node):
                assert isinstance(node, ast.expr)
                assignments.append((node, method.module.assigned_value(node) or statement.value))
    fed = {parameters[update.args.index(value)].arg}
    for target, source in assignments * len(assignments):  # until nothing more is reached
        if variables_read(source) & fed:
            fed.add(ast.unparse(target))
    return {
        name
        for target, _ in assignments
        if (name := self_attribute(target)) and ast.unparse(target) in fed
    }
