"""Calls that can simply go."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.training import Training, enclosing_loops, is_conditional
from profine_ls.rules.base import Fix, Module, Program, Reason, because


def call_statements(module: Module, *callees: str) -> Iterator[ast.Expr]:
    parents = map(module.parent, module.calls_to(*callees))
    return (parent for parent in parents if isinstance(parent, ast.Expr))


def on_every_step(program: Program, module: Module, *callees: str) -> Iterator[ast.Expr]:
    """Calls in the step that no `if` guards. A loop that waits for their effect needs them."""
    training = program.analysis(Training)
    for statement in call_statements(module, *callees):
        loop = next(iter(enclosing_loops(module, statement)), None)
        is_awaited = isinstance(loop, ast.While) and loop not in training.loops_in(module)
        if training.runs_every_step(module, statement) and not is_awaited:
            yield statement


def is_always_on(module: Module, node: ast.AST) -> bool:
    """Not behind a flag, nor in a function that exists for debugging."""
    scope = module.scope_of(node)
    name = getattr(scope, "name", "").lower()
    return not is_conditional(module, node, scope) and "debug" not in name and "test" not in name


def removal_from_step(program: Program, module: Module, statement: ast.stmt) -> Fix | Reason:
    function = module.function_of(statement)
    if function and program.analysis(Training).is_also_called_elsewhere(module, function):
        return because("called_outside_step", name=function.name)
    return removal(module, statement)


def removal(module: Module, statement: ast.stmt) -> Fix:
    guard = module.parent(statement)
    if isinstance(guard, ast.If) and _guards_nothing_else(module, guard):
        return Fix(removals=(guard,))
    return Fix(removals=(statement,))


def _guards_nothing_else(module: Module, guard: ast.If) -> bool:
    is_elif = module.source.line(guard.lineno).lstrip().startswith("elif")
    calls = (node for node in ast.walk(guard.test) if isinstance(node, ast.Call | ast.NamedExpr))
    is_pure = all(module.callee(call) == "torch.cuda.is_available" for call in calls)
    return len(guard.body) == 1 and not guard.orelse and not is_elif and is_pure
