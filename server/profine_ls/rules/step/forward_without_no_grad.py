"""Finds a forward pass whose gradients nothing uses, such as a GAN's fakes for its critic."""

import ast
from collections.abc import Iterator, Sequence

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.loops import Loop
from profine_ls.analysis.python.matching import Code
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.steps import backward_calls
from profine_ls.rules.base import Finding, Fix, Module, Rule, with_block
from profine_ls.rules.spelling import spell
from profine_ls.source.statements import words_in

_LEAVES_THE_GRAPH = {"data", "detach", "item", "shape", "size"}
_MESSAGE = "This pass records a graph, although its gradients are never used."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loop in facts.loops_in(module):
        for statement in syntax.simple_statements(loop):
            if not isinstance(statement, ast.Assign) or _is_without_graph(module, statement):
                continue
            call = _without_detach(statement.value)
            if not (isinstance(call, ast.Call) and facts.calls_a_model(call)):
                continue
            if not facts.under(call, "forward") or facts.under(
                call, "backward", "second_derivative"
            ):
                continue
            if call is not statement.value or _is_wasted(facts, module, loop, statement, call):
                torch = spell(module, "torch", statement)
                fix = Fix(
                    wraps=with_block([statement], f"{torch.code}.no_grad()"), imports=torch.imports
                )
                # A profile charges a pass to the lines inside the model.
                code: list[Located[Code]] = [Located(module, call), *facts.functions_under(call)]
                lines = frozenset((m.path, n) for m, node in code for n in syntax.lines_of(node))
                yield Finding(module, call, _MESSAGE, fix, lines)


def _is_without_graph(module: Module, statement: ast.stmt) -> bool:
    """Tell whether the statement is under `no_grad`, which may have been added since the run."""
    items = (item for outer in module.ancestors(statement) for item in getattr(outer, "items", ()))
    return "no_grad" in words_in(*items)


def _without_detach(value: ast.expr) -> ast.expr | None:
    return syntax.receiver(value) if syntax.method_name(value) == "detach" else value


def _is_wasted(
    facts: StepFacts, module: Module, loop: Loop, statement: ast.Assign, call: ast.Call
) -> bool:
    """Tell whether the result reaches at most one backward pass, whose gradients get zeroed."""
    block = module.block_of(statement)
    rest = block[block.index(statement) + 1 :]
    end = next((n for n, later in enumerate(rest) if backward_calls(facts, later)), None)
    is_named = all(isinstance(target, ast.Name) for target in statement.targets)
    if end is None or not (is_named and isinstance(rest[end], ast.Expr)):
        return False
    attached = syntax.variables_written(statement)
    for later in rest[:end]:
        if _reads(module, later, attached):
            takes_gradients = facts.under(later, "second_derivative")
            if takes_gradients or not isinstance(later, ast.Assign | ast.AugAssign):
                return False
            attached |= syntax.variables_written(later)
    if any("." in name for name in attached) or _are_used(module, rest[end + 1 :], attached):
        return False
    if not _reads(module, rest[end], attached):
        return True
    is_fed_by_a_model = any(
        facts.calls_a_model(inner)
        for earlier in syntax.simple_statements(loop)
        if earlier is statement or syntax.variables_written(earlier) & syntax.variables_read(call)
        for inner in syntax.calls_in(earlier)
        if inner is not call
    )
    return not is_fed_by_a_model and _are_zeroed(module, call.func, rest[end + 1 :])


def _reads(module: Module, node: ast.AST, names: set[str]) -> bool:
    """Tell whether the node reads one of the variables with its autograd graph attached."""
    return any(
        isinstance(inner, ast.Name)
        and inner.id in names
        and isinstance(inner.ctx, ast.Load)
        and getattr(module.parent(inner), "attr", None) not in _LEAVES_THE_GRAPH
        for inner in ast.walk(node)
    )


def _are_used(module: Module, statements: Sequence[ast.stmt], names: set[str]) -> bool:
    """Tell whether the statements read one of the variables before it gets a new value."""
    for statement in statements:
        if isinstance(statement, ast.If):
            branches = statement.body, statement.orelse
            if any(_are_used(module, branch, names) for branch in branches):
                return True
        elif _reads(module, statement, names):
            return True
        elif isinstance(statement, ast.Assign):
            names = names - {syntax.variable(target) or "" for target in statement.targets}
    return False


def _are_zeroed(module: Module, model: ast.expr, statements: Sequence[ast.stmt]) -> bool:
    """Tell whether the model's gradients are zeroed before its one optimizer steps."""
    name = ast.unparse(model)
    users = [
        module.statement_of(call)
        for call in module.calls_named("parameters", "named_parameters")
        if syntax.variable(syntax.receiver(call)) == name
    ]
    if len(users) != 1 or not isinstance(users[0], ast.Assign):
        return False
    optimizer = syntax.variable(users[0].targets[0])
    for statement in statements:
        if ast.unparse(statement).startswith((f"{optimizer}.zero_grad(", f"{name}.zero_grad(")):
            return True
        steps = [call for call in syntax.calls_in(statement) if syntax.method_name(call) == "step"]
        if optimizer in syntax.variables_read(*steps):
            return False
    return False


RULES = [Rule("forward_without_no_grad", find)]
