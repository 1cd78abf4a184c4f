"""A Python loop over the elements of a tensor."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.models import is_model
from profine_ls.analysis.python.syntax import (
    calls_in,
    names_in,
    variable,
    variables_read,
    variables_written,
)
from profine_ls.analysis.tensors import is_tensor
from profine_ls.analysis.training import Training
from profine_ls.rules.base import Finding, Module, Program, Rule


def find(program: Program, module: Module) -> Iterator[Finding]:
    training = program.analysis(Training)
    covered: set[ast.AST] = set()
    for loop in module.nodes(ast.For):
        is_counted = isinstance(loop.iter, ast.Call) and variable(loop.iter.func) == "range"
        if loop in covered or not is_counted or loop in training.loops_in(module):
            continue
        if _works_on_elements(program, module, loop) and training.runs_in_step(module, loop):
            covered.update(ast.walk(loop))
            message = (
                "This loop runs operators for one index at a time. Apply them to the whole tensor."
            )
            yield Finding(module, loop, message)


def _works_on_elements(program: Program, module: Module, loop: ast.For) -> bool:
    statements = [
        n for n in ast.walk(loop) if isinstance(n, ast.stmt) and not isinstance(n, ast.For | ast.If)
    ]
    if not all(isinstance(statement, ast.Assign | ast.AugAssign) for statement in statements):
        return False
    indexed = [
        node
        for node in ast.walk(loop)
        if isinstance(node, ast.Subscript) and names_in(node.slice) & names_in(loop.target)
    ]
    calls_layers = any(
        not module.callee(call)
        and (
            isinstance(call.func, ast.Subscript)
            or (variable(call.func) or "").startswith("self.")
            or is_model(program, module, call.func)
            or _is_passed_in(module, call.func)
        )
        for call in calls_in(loop)
    )
    is_hit = any(is_tensor(program, module, node.value) for node in indexed)
    return is_hit and not calls_layers and not _is_recurrence(statements)


def _is_passed_in(module: Module, function: ast.expr) -> bool:
    bindings = module.bindings(function.id, function) if isinstance(function, ast.Name) else []
    return any(isinstance(binding.node, ast.arg) for binding in bindings)


def _is_recurrence(statements: list[ast.stmt]) -> bool:
    """Whether a pass reads what an earlier one wrote. A plain sum does not count."""
    ordered = sorted(statements, key=lambda statement: statement.lineno)
    for position, statement in enumerate(ordered):
        assert isinstance(statement, ast.Assign | ast.AugAssign)
        set_earlier = {
            variable(t) for s in ordered[:position] if isinstance(s, ast.Assign) for t in s.targets
        }
        if variables_read(statement.value) & variables_written(*ordered) - set_earlier:
            return True
    return False


RULE = Rule("element_loop", find)
