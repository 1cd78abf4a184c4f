"""A forward pass in the step whose gradients nothing uses, such as a GAN's fakes for its critic."""

import ast
from collections.abc import Iterator, Sequence

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.models import is_model, parts_of
from profine_ls.analysis.python import syntax
from profine_ls.analysis.training import Loop, Training, stepped_optimizer
from profine_ls.rules.base import Finding, Fix, Lines, Module, Program, Rule
from profine_ls.rules.spelling import spell
from profine_ls.rules.switches import with_block

_LEAVES_THE_GRAPH = {"data", "detach", "item", "shape", "size"}
_DIFFERENTIATES = {"autograd", "backward", "enable_grad", "requires_grad_"}
_MESSAGE = "This pass records a graph, although its gradients are never used."


def find(program: Program, module: Module) -> Iterator[Finding]:
    training = program.analysis(Training)
    for loop in training.loops_in(module):
        for statement in syntax.simple_statements(loop):
            if not isinstance(statement, ast.Assign):
                continue
            call = _without_detach(statement.value)
            if not (isinstance(call, ast.Call) and is_model(program, module, call.func)):
                continue
            is_detached = call is not statement.value
            if training.runs_without_gradients(module, call) or not (
                is_detached or _is_wasted(program, module, loop, statement, call)
            ):
                continue
            model_code = (node for _, node in parts_of(program, module, call.func))
            if syntax.words_in(*model_code).isdisjoint(_DIFFERENTIATES):
                torch = spell(module, "torch", statement)
                block = with_block([statement], f"{torch.code}.no_grad()")
                fix = Fix(wraps=block, imports=torch.imports)
                # A model may keep tensors of its pass, such as an auxiliary loss.
                lines = _lines_of_pass(program, module, call)
                yield Finding(module, call, _MESSAGE, fix, lines, needs_proof=True)


def _lines_of_pass(program: Program, module: Module, call: ast.Call) -> Lines:
    """A profile charges a pass to the lines inside the model."""
    return frozenset(
        (where.path, line)
        for where, node in program.analysis(CallGraph).reached(module, call)
        if isinstance(node, ast.expr | ast.stmt)
        for line in syntax.lines_of(node)
    )


def _without_detach(value: ast.expr) -> ast.expr | None:
    return syntax.receiver(value) if syntax.method_name(value) == "detach" else value


def _is_wasted(
    program: Program, module: Module, loop: Loop, statement: ast.Assign, call: ast.Call
) -> bool:
    """The result reaches at most one backward pass, whose gradients for this model are zeroed."""
    block = module.block_of(statement)
    rest = block[block.index(statement) + 1 :]
    end = next((n for n, later in enumerate(rest) if "backward" in syntax.words_in(later)), None)
    is_named = all(isinstance(target, ast.Name) for target in statement.targets)
    if end is None or not (is_named and isinstance(rest[end], ast.Expr)):
        return False
    attached = syntax.variables_written(statement)
    for later in rest[:end]:
        if _reads(module, later, attached):
            code = (node for _, node in program.analysis(CallGraph).reached(module, later))
            takes_gradients = not syntax.words_in(*code).isdisjoint({"autograd", "grad"})
            if takes_gradients or not isinstance(later, ast.Assign | ast.AugAssign):
                return False
            attached |= syntax.variables_written(later)
    if any("." in name for name in attached) or _are_used(module, rest[end + 1 :], attached):
        return False
    if not _reads(module, rest[end], attached):
        return True
    is_fed_by_a_model = any(
        is_model(program, module, inner.func)
        for earlier in syntax.simple_statements(loop)
        if earlier is statement or syntax.variables_written(earlier) & syntax.variables_read(call)
        for inner in syntax.calls_in(earlier)
        if inner is not call
    )
    return not is_fed_by_a_model and _are_zeroed(module, call.func, rest[end + 1 :])


def _reads(module: Module, node: ast.AST, names: set[str]) -> bool:
    """With their graphs."""
    return any(
        isinstance(inner, ast.Name)
        and inner.id in names
        and isinstance(inner.ctx, ast.Load)
        and getattr(module.parent(inner), "attr", None) not in _LEAVES_THE_GRAPH
        for inner in ast.walk(node)
    )


def _are_used(module: Module, statements: Sequence[ast.stmt], names: set[str]) -> bool:
    """Before they get new values."""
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
    """By the model's one optimizer, before that steps."""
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
        stepped = (stepped_optimizer(call) for call in syntax.calls_in(statement))
        if optimizer in map(syntax.variable, stepped):
            return False
    return False


RULE = Rule("forward_without_no_grad", find)
