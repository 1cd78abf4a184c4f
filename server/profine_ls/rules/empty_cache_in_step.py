"""`torch.cuda.empty_cache()` on every training step."""

import ast
from collections.abc import Iterator

from profine_ls.reading.module import Module
from profine_ls.reading.program import Program
from profine_ls.reading.training import Training
from profine_ls.rules.base import Finding, Fix, Rule

_CALLS = {
    "torch.cuda.empty_cache",
    "torch.cuda.memory.empty_cache",
    "torch.accelerator.empty_cache",
}


def find(program: Program, module: Module) -> Iterator[Finding]:
    for statement in module.nodes(ast.Expr):
        is_call = module.callee(statement.value) in _CALLS
        if is_call and program.analysis(Training).runs_every_step(module, statement):
            message = "empty_cache() on every step makes the next step allocate its memory again."
            yield Finding(module, statement, message, _fix(program, module, statement))


def _fix(program: Program, module: Module, statement: ast.stmt) -> Fix | str:
    function = module.function_of(statement)
    if function is not None and program.analysis(Training).is_also_called_elsewhere(function):
        return f"{function.name}() is also called outside the step, where it may be needed"
    guard = module.parent(statement)
    if isinstance(guard, ast.If) and _guards_nothing_else(module, guard):
        return Fix(removals=(guard,))
    return Fix(removals=(statement,))


def _guards_nothing_else(module: Module, guard: ast.If) -> bool:
    is_elif = module.source.line(guard.lineno).lstrip().startswith("elif")
    calls = (node for node in ast.walk(guard.test) if isinstance(node, ast.Call | ast.NamedExpr))
    is_pure = all(module.callee(call) == "torch.cuda.is_available" for call in calls)
    return len(guard.body) == 1 and not guard.orelse and not is_elif and is_pure


RULE = Rule("empty_cache_in_step", find)
