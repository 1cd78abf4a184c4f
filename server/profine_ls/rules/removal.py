"""Finds and removes calls that the training does not need."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.syntax import simple_statements
from profine_ls.analysis.training_code import is_beside_backward
from profine_ls.rules.base import Fix, Module, Program, Reason, because

_MAX_DEBUGGING = 4  # Code for debugging has at most this many statements.


def call_statements(module: Module, *callees: str) -> Iterator[ast.Expr]:
    parents = map(module.parent, module.calls_to(*callees))
    return (parent for parent in parents if isinstance(parent, ast.Expr))


def on_every_step(program: Program, module: Module, *callees: str) -> Iterator[ast.Expr]:
    """Yield the calls that stand beside a backward pass, or that a profile saw in each step."""
    facts = facts_of(program, module)
    for statement in call_statements(module, *callees):
        is_recorded = facts is not None and facts.runs_in_every_step(module, statement)
        if is_recorded or is_beside_backward(module, statement):
            yield statement


def removal_from_step(program: Program, module: Module, statement: ast.stmt) -> Fix | Reason:
    """Remove the statement, unless its function is also called outside the step."""
    function, facts = module.function_of(statement), facts_of(program, module)
    if function and facts and not is_beside_backward(module, statement):
        callers = program.analysis(CallGraph).callers(module, function)
        if not all(facts.runs_in_every_step(*site) for site in callers):
            return because("called_outside_step", name=function.name)
    return removal(module, statement)


def is_optional(module: Module, node: ast.AST) -> bool:
    """Tell whether the node has an `if` nearly to itself, or is in a short function."""
    scope = module.scope_of(node)
    branches = conditions_of(module, node, scope)
    if any(len(simple_statements(branch)) <= _MAX_DEBUGGING for branch in branches):
        return True
    return scope is not module.tree and len(simple_statements(scope)) <= _MAX_DEBUGGING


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
