"""Evaluation that builds a graph for a backward pass that never comes."""

import ast
from collections.abc import Iterator
from itertools import takewhile

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.models import parts_of
from profine_ls.analysis.python import syntax
from profine_ls.analysis.training import GRADIENT_SWITCHES, Training
from profine_ls.rules.base import Finding, Fix, Module, Program, Rule
from profine_ls.rules.spelling import spell
from profine_ls.rules.switches import with_block

_NEEDS_GRADIENTS = {
    *"autograd backward enable_grad func grad jacobian requires_grad requires_grad_".split(),
    *"retain_grad volatile".split(),
}
_LEAVES_THE_GRAPH = {"item", "tolist", "numpy", "detach", "argmax", "float", "data"}


def find(program: Program, module: Module) -> Iterator[Finding]:
    for switch in module.calls_named("eval"):
        model, statement = syntax.receiver(switch), module.statement_of(switch)
        if (
            model is None
            or syntax.variable(model) is None
            or switch.args
            or not isinstance(statement, ast.Expr)
        ):
            continue
        block = module.block_of(statement)
        rest = list(
            takewhile(lambda s: not _resumes_training(s), block[block.index(statement) + 1 :])
        )
        training = program.analysis(Training)
        calls = [
            call
            for call in syntax.calls_in(*rest)
            if syntax.same(call.func, model) and module.scope_of(call) is module.scope_of(switch)
            if not training.runs_without_gradients(module, call)
        ]
        if not calls or _may_need_gradients(program, module, model, rest):
            continue
        users = [s for s in rest if any(module.is_within(call, s) for call in calls)]
        if _may_return_to_training(program, module, users):
            continue
        torch = spell(module, "torch", statement)
        wrapped = rest[rest.index(users[0]) : rest.index(users[-1]) + 1]
        fix = Fix(wraps=with_block(wrapped, f"{torch.code}.no_grad()"), imports=torch.imports)
        lines = frozenset((module.path, line) for user in users for line in syntax.lines_of(user))
        message = "Evaluation runs with gradients on, and saves activations that nothing will use."
        yield Finding(module, min(calls, key=lambda call: call.lineno), message, fix, lines)


def _resumes_training(statement: ast.stmt) -> bool:
    return any(syntax.method_name(call) in ("train", "eval") for call in syntax.calls_in(statement))


def _may_need_gradients(
    program: Program, module: Module, model: ast.expr, rest: list[ast.stmt]
) -> bool:
    graph = program.analysis(CallGraph)
    code = [node for statement in rest for _, node in graph.reached(module, statement)]
    own = syntax.words_in(*code, *(node for _, node in parts_of(program, module, model)))
    suspends = any(
        isinstance(node, ast.Yield | ast.YieldFrom) for s in rest for node in ast.walk(s)
    )
    is_global = program.any_related(module, _switches_gradients_globally)
    unknown = (
        c
        for c in syntax.calls_in(*rest)
        if syntax.variable(model) in map(syntax.variable, c.args) and not graph.target(module, c)
    )
    return bool(own & _NEEDS_GRADIENTS) or suspends or is_global or any(unknown)


def _switches_gradients_globally(module: Module) -> bool:
    return any(
        isinstance(module.parent(call), ast.Expr) for call in module.calls_named(*GRADIENT_SWITCHES)
    )


def _may_return_to_training(program: Program, module: Module, users: list[ast.stmt]) -> bool:
    """A frozen model in evaluation mode may still pass gradients to what feeds it."""
    scope = module.scope_of(users[0])
    simple = syntax.simple_statements(scope)
    attached: set[str] = set()
    for node in sorted(simple, key=lambda node: node.lineno):
        is_user = any(module.is_within(node, user) for user in users) and syntax.calls_in(node)
        if node.lineno < users[0].lineno or syntax.words_in(node) & _LEAVES_THE_GRAPH:
            continue
        if is_user or syntax.variables_read(node) & attached:
            leaves = isinstance(node, ast.Return) or any(
                "." in name for name in syntax.variables_written(node)
            )
            if "backward" in syntax.words_in(node) or (
                leaves and _feeds_a_step(program, module, scope)
            ):
                return True
            attached |= syntax.variables_written(node)
    return False


def _feeds_a_step(program: Program, module: Module, scope: ast.AST) -> bool:
    if not isinstance(scope, ast.FunctionDef):
        return False
    callers = program.analysis(CallGraph).callers(module, scope)
    return not callers or any(program.analysis(Training).runs_every_step(*site) for site in callers)


RULE = Rule("eval_without_no_grad", find)
