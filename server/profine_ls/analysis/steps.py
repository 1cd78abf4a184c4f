"""The anatomy of a hand-written training step: forward pass, backward pass and update.

With a run's facts, these are the steps that ran. Without, they are what the text suggests.
"""

import ast
from dataclasses import dataclass

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import Seen, StepFacts, facts_of
from profine_ls.analysis.models import is_model
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.training import Loop, Training, enclosing_loops, stepped_optimizer


@dataclass(frozen=True)
class Step:
    module: Module
    backward: ast.Call  # or the call of a helper that makes it
    loss: ast.expr
    # Adjacent statements from the first call of a model to the loss. Empty if there are none.
    forward: list[ast.stmt]
    model_calls: list[ast.Call]
    # Those, and the calls of methods and helpers through which a run reached a model.
    forward_calls: list[ast.Call]
    # Calls of an optimizer, which may be one loop further out when gradients accumulate.
    updates: list[ast.Call]
    loops: list[Loop]  # around it in its own function, innermost first
    is_only_backward: bool

    @property
    def region(self) -> Loop | Function | ast.Module:
        return self.loops[0] if self.loops else self.module.scope_of(self.backward)

    @property
    def anchor(self) -> ast.expr:
        """Where to report something about the step as a whole."""
        return self.forward_calls[0] if self.forward_calls else self.backward


def steps_in(program: Program, module: Module) -> list[Step]:
    """One for each backward pass."""
    known = program.analysis(_by_module)
    if module not in known:
        facts = facts_of(program, module)
        calls = _observed_backward(facts, module) if facts else _written_backward(program, module)
        known[module] = [_step(program, module, call) for call in calls]
    return known[module]


def steps_by_region(program: Program, module: Module) -> list[list[Step]]:
    """Those that share a loop or a function."""
    regions: dict[ast.AST, list[Step]] = {}
    for step in steps_in(program, module):
        regions.setdefault(step.region, []).append(step)
    return list(regions.values())


def first_steps(program: Program, module: Module) -> list[Step]:
    return [steps[0] for steps in steps_by_region(program, module)]


def runs_a_model(program: Program, module: Module, node: ast.AST) -> bool:
    """Directly or through a helper. Without a module, a product of matrices counts."""
    if facts := facts_of(program, module):
        is_by_hand = not facts.trained_models
        return bool(facts.under(node, "differentiable" if is_by_hand else "forward", "inference"))
    if any(isinstance(inner, ast.MatMult) for inner in ast.walk(node)):
        return True
    return any(
        syntax.method_name(call) in ("mm", "matmul", "bmm") or is_model(program, where, call.func)
        for where, region in program.analysis(CallGraph).reached(module, node)
        for call in syntax.calls_in(region)
    )


def backward_calls(program: Program, module: Module, node: ast.AST) -> list[ast.Call]:
    facts = facts_of(program, module)
    observed = _calls_leading_to(facts.under(node, "backward")) if facts else set()
    return [
        c for c in syntax.calls_in(node) if c in observed or syntax.method_name(c) == "backward"
    ]


def update_calls(program: Program, module: Module, node: ast.AST) -> list[ast.Call]:
    facts = facts_of(program, module)
    observed = _calls_leading_to(facts.under(node, "update")) if facts else set()
    return [call for call in syntax.calls_in(node) if call in observed or stepped_optimizer(call)]


def _by_module(_: Program) -> dict[Module, list[Step]]:
    return {}


def _calls_leading_to(events: list[Seen]) -> set[ast.AST]:
    return {node for event in events for _, node in event.path}


def _written_backward(program: Program, module: Module) -> list[ast.Call]:
    training = program.analysis(Training)
    return [
        call
        for call in module.calls_named("backward")
        if (loss := syntax.receiver(call)) and not _is_managed(loss) and not module.callee(call)
        if training.runs_in_step(module, call)
    ]


def _is_managed(loss: ast.expr) -> bool:
    """In `accelerator.backward(loss)`, a library decides on precision and compilation."""
    return any(word in ast.unparse(loss).lower() for word in ("accelerator", "fabric", "engine"))


def _observed_backward(facts: StepFacts, module: Module) -> list[ast.Call]:
    """In the innermost function that also runs a forward pass. A framework's loop has none."""
    forward = _calls_leading_to(
        facts.events("forward" if facts.trained_models else "differentiable")
    )
    calls = set()
    for event in facts.events("backward"):
        for where, call in reversed(event.path):
            scope = where.scope_of(call)
            others = (node for node in forward - {call} if where.is_within(node, scope))
            if any(where.scope_of(node) is scope for node in others):
                calls |= {call} if where is module else set()
                break
    return _in_order([call for call in calls if isinstance(call, ast.Call)])


def _step(program: Program, module: Module, backward: ast.Call) -> Step:
    loops, loss = enclosing_loops(module, backward), _loss_of(module, backward)
    region = loops[0] if loops else module.scope_of(backward)
    statement = module.statement_of(backward)
    forward: list[ast.stmt] = []
    while not (forward := _forward_before(program, module, statement, loss)):
        outer = module.parent(statement)
        if (
            outer is region
            or not isinstance(outer, ast.stmt)
            or runs_a_model(program, module, loss)
        ):
            break
        statement = outer
    calls = _in_order(syntax.calls_in(*forward, loss))
    models = [call for call in calls if is_model(program, module, call.func)]
    facts = facts_of(program, module)
    reaching = _calls_leading_to(facts.events("forward")) if facts else set(models)
    updates = (update_calls(program, module, outer) for outer in (region, *loops[1:2]))
    return Step(
        module,
        backward,
        loss,
        forward,
        [call for call in models if call in reaching],
        [call for call in calls if call in reaching and call is not backward],
        next(filter(None, updates), []),
        loops,
        is_only_backward=len(backward_calls(program, module, region)) == 1,
    )


def _loss_of(module: Module, backward: ast.Call) -> ast.expr:
    owner = syntax.receiver(backward)
    is_own = syntax.method_name(backward) == "backward" and not module.callee(backward)
    if owner and is_own and not (backward.args and _is_managed(owner)):
        return owner
    return backward.args[0] if backward.args else backward


def _forward_before(
    program: Program, module: Module, statement: ast.stmt, loss: ast.expr
) -> list[ast.stmt]:
    block, facts = module.block_of(statement), facts_of(program, module)
    wanted = syntax.variables_read(loss)
    needed = []
    for index in reversed(range(block.index(statement))):
        earlier = block[index]
        if backward_calls(program, module, earlier) or update_calls(program, module, earlier):
            break
        # A run also shows forward passes that a later backward pass needs, as in a GAN.
        if syntax.variables_written(earlier) & wanted or (
            facts and facts.under(earlier, "forward")
        ):
            wanted |= syntax.variables_read(earlier)
            needed.append(index)
    heavy = [
        index
        for index in needed
        if runs_a_model(program, module, block[index])
        or (facts is None and _calls_a_models_method(program, module, block[index]))
    ]
    return block[heavy[-1] : needed[0] + 1] if heavy else []


def _calls_a_models_method(program: Program, module: Module, statement: ast.stmt) -> bool:
    """Such as `model.encode(x)`."""
    owners = (syntax.receiver(call) for call in syntax.calls_in(statement) if call.args)
    return any(is_model(program, module, owner) for owner in owners if owner)


def _in_order(calls: list[ast.Call]) -> list[ast.Call]:
    return sorted(calls, key=lambda call: (call.lineno, call.col_offset))
