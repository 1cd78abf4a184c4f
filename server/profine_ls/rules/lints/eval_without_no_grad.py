"""Finds evaluation that builds a graph for a backward pass that never comes."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.training_code import is_beside_backward
from profine_ls.rules.base import Finding, Fix, Lint, Module, Program, with_block
from profine_ls.rules.spelling import spell
from profine_ls.source.statements import words_in

_NEEDS_GRADIENTS = {
    *"autograd backward enable_grad func grad jacobian requires_grad requires_grad_".split(),
    *"retain_grad volatile".split(),
}
_LEAVES_THE_GRAPH = {"item", "tolist", "numpy", "detach", "argmax", "float", "data"}


_GRADIENT_SWITCHES = {"no_grad", "inference_mode", "set_grad_enabled"}
# The frameworks call these with gradients off.
_EVALUATING = re.compile(r"(on_)?(validation|test|predict|prediction)_(step|epoch_end|end)")
_MAX_DEPTH = 6
_MESSAGE = "Evaluation runs with gradients on, and saves activations that nothing will use."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for switch in module.calls_named("eval"):
        model, statement = syntax.variable(syntax.receiver(switch)), module.statement_of(switch)
        if model is None or switch.args or not isinstance(statement, ast.Expr):
            continue
        block = module.block_of(statement)
        rest = list(takewhile(_keeps_the_mode, block[block.index(statement) + 1 :]))
        calls = [
            call
            for call in syntax.calls_in(*rest)
            if module.scope_of(call) is module.scope_of(switch)
            if _records_a_graph(program, module, call, model)
            if not _is_called_without_gradients(program, module, call)
        ]
        users = [s for s in rest if any(module.is_within(call, s) for call in calls)]
        if not calls or _may_need_gradients(program, module, rest, users):
            continue
        torch = spell(module, "torch", statement)
        wrapped = rest[rest.index(users[0]) : rest.index(users[-1]) + 1]
        fix = Fix(wraps=with_block(wrapped, f"{torch.code}.no_grad()"), imports=torch.imports)
        lines = frozenset((module.path, line) for user in users for line in syntax.lines_of(user))
        yield Finding(module, min(calls, key=lambda call: call.lineno), _MESSAGE, fix, lines)


def _keeps_the_mode(statement: ast.stmt) -> bool:
    names = map(syntax.method_name, syntax.calls_in(statement))
    return {"train", "eval"}.isdisjoint(names) and not isinstance(statement, Function)


def _records_a_graph(program: Program, module: Module, call: ast.Call, model: str) -> bool:
    """Tell whether the call runs the model, itself or through a helper, outside any `no_grad`."""
    if _is_without_gradients(module, call):
        return False
    helper = program.analysis(CallGraph).target(module, call)
    if syntax.variable(call.func) == model or helper is None or helper.module is not module:
        return syntax.variable(call.func) == model
    parameters = [given.arg for given in helper.node.args.args if given.arg != "self"]
    given = dict(zip(map(syntax.variable, call.args), parameters, strict=False))
    return any(
        syntax.variable(inner.func) == given.get(model, model)
        and not _is_without_gradients(module, inner)
        for inner in syntax.calls_in(helper.node)
    )


def _is_without_gradients(module: Module, node: ast.AST) -> bool:
    marks: list[ast.AST] = []
    for outer in module.ancestors(node):
        if isinstance(outer, Function) and _EVALUATING.fullmatch(outer.name):
            return True
        marks += [*getattr(outer, "items", ()), *getattr(outer, "decorator_list", ())]
    return not _GRADIENT_SWITCHES.isdisjoint(words_in(*marks))


def _is_called_without_gradients(
    program: Program, module: Module, node: ast.AST, depth: int = 0
) -> bool:
    function = module.function_of(node) if depth < _MAX_DEPTH else None
    callers = program.analysis(CallGraph).callers(module, function) if function else []
    return bool(callers) and all(
        _is_without_gradients(*site) or _is_called_without_gradients(program, *site, depth + 1)
        for site in callers
    )


def _may_need_gradients(
    program: Program, module: Module, rest: list[ast.stmt], users: list[ast.stmt]
) -> bool:
    graph = program.analysis(CallGraph)
    reached = [found for statement in rest for found in graph.reached(module, statement)]
    # A helper that the training shares differentiates only under a condition.
    nodes = (
        node
        for where, code in reached
        for node in ast.walk(code)
        if not (isinstance(code, Function) and conditions_of(where, node, code))
    )
    if any(isinstance(n, ast.Yield | ast.YieldFrom) or _differentiates(n) for n in nodes):
        return True
    switches = module.calls_named(*_GRADIENT_SWITCHES)
    is_global = any(isinstance(module.parent(call), ast.Expr) for call in switches)
    return is_global or _may_return_to_training(program, module, users)


def _differentiates(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "arg", None)
    return isinstance(node, ast.Attribute | ast.keyword) and name in _NEEDS_GRADIENTS


def _may_return_to_training(program: Program, module: Module, users: list[ast.stmt]) -> bool:
    """Tell whether a result may reach a backward pass, as that of a frozen model can."""
    scope = module.scope_of(users[0])
    callers = (
        program.analysis(CallGraph).callers(module, scope) if isinstance(scope, Function) else []
    )
    may_feed_a_step = not callers or any(is_beside_backward(*site) for site in callers)
    attached: set[str] = set()
    for node in sorted(syntax.simple_statements(scope), key=lambda node: node.lineno):
        is_user = any(module.is_within(node, user) for user in users) and syntax.calls_in(node)
        if node.lineno < users[0].lineno or syntax.attributes_in(node) & _LEAVES_THE_GRAPH:
            continue
        if is_user or syntax.variables_read(node) & attached:
            written = syntax.variables_written(node)
            leaves = isinstance(node, ast.Return) or any("." in name for name in written)
            if "backward" in syntax.attributes_in(node) or (leaves and may_feed_a_step):
                return True
            attached |= written
    return False


RULES = [Lint("eval_without_no_grad", find)]
