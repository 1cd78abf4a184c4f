"""Finds the forward pass, the backward pass and the update of each step that a run recorded."""

import ast
from dataclasses import dataclass

from profine_ls.analysis.facts import Seen, StepFacts
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.loops import Loop, enclosing_loops, region_of
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Program
from profine_ls.probe.wire.facts import EventKind
from profine_ls.records.reasons import Reason, because


@dataclass(frozen=True)
class Step:
    module: Module
    backward: ast.Call  # This may also be the call of a helper that runs the backward pass.
    loss: ast.expr
    # These adjacent statements, if any, lead from the first call of a model to the loss.
    forward: list[ast.stmt]
    model_calls: list[ast.Call]
    # These also include the calls of methods and helpers through which a run reached a model.
    forward_calls: list[ast.Call]
    # These are the optimizer steps, which may be one loop further out when gradients accumulate.
    updates: list[ast.Call]
    loops: list[Loop]  # These enclose the step in its own function, innermost first.
    is_only_backward: bool

    @property
    def region(self) -> Loop | Function | ast.Module:
        return self.loops[0] if self.loops else self.module.scope_of(self.backward)

    @property
    def set_up_point(self) -> ast.stmt:
        """Return the statement before which the step's preparations belong."""
        return [self.module.statement_of(self.backward), *self.forward[:1], *self.loops][-1]

    @property
    def anchor(self) -> ast.expr:
        """Return where to report something about the step as a whole."""
        return self.forward_calls[0] if self.forward_calls else self.backward


def steps_in(facts: StepFacts, module: Module) -> list[Step]:
    """Return one step for each backward pass in the file."""
    return [step for step in facts.program.analysis(_steps) if step.module is module]


def steps_by_region(facts: StepFacts, module: Module) -> list[list[Step]]:
    """Group the steps that share a loop or a function."""
    regions: dict[ast.AST, list[Step]] = {}
    for step in steps_in(facts, module):
        regions.setdefault(step.region, []).append(step)
    return list(regions.values())


def first_steps(facts: StepFacts, module: Module) -> list[Step]:
    return [steps[0] for steps in steps_by_region(facts, module)]


def why_no_step(facts: StepFacts) -> Reason | None:
    place = facts.events("backward", "update", "replay")[0].place
    return None if facts.program.analysis(_steps) else because("step_in_library", place=place)


def runs_a_model(facts: StepFacts, node: ast.AST) -> bool:
    """Tell whether the node runs a model or, if no module trains, adds to the autograd graph."""
    return bool(facts.under(node, _forward_kind(facts), "inference"))


def calls_behind(facts: StepFacts, node: ast.AST, kind: EventKind) -> list[ast.Call]:
    """Return the calls inside the node that led to an event of this kind, in order."""
    leading = _calls_leading_to(facts.under(node, kind))
    return _in_order([call for call in syntax.calls_in(node) if call in leading])


def backward_calls(facts: StepFacts, node: ast.AST) -> list[ast.Call]:
    """Return the backward calls in the node, also those that no recorded step reached."""
    observed = calls_behind(facts, node, "backward")
    calls = syntax.calls_in(node)
    return [call for call in calls if call in observed or syntax.method_name(call) == "backward"]


def update_calls(facts: StepFacts, node: ast.AST) -> list[ast.Call]:
    return calls_behind(facts, node, "update")


def _forward_kind(facts: StepFacts) -> EventKind:
    return "forward" if facts.trained_models else "differentiable"


def _calls_leading_to(events: list[Seen]) -> set[ast.AST]:
    return {node for event in events for _, node in event.path}


def _steps(program: Program) -> list[Step]:
    """Find each step in the innermost function that runs both a forward and a backward pass.

    A step that a Trainer runs is in no function of the project.
    """
    facts = program.analysis(StepFacts)
    forward = [site for event in facts.events(_forward_kind(facts)) for site in event.path]
    calls = {}
    for event in facts.events("backward"):
        for where, call in reversed(event.path):
            scope = where.scope_of(call)
            if any(m is where and n is not call and m.scope_of(n) is scope for m, n in forward):
                calls[call] = where
                break
    found = _in_order([call for call in calls if isinstance(call, ast.Call)])
    return [_step(facts, calls[call], call) for call in found]


def _step(facts: StepFacts, module: Module, backward: ast.Call) -> Step:
    loops, region = enclosing_loops(module, backward), region_of(module, backward)
    loss, statement = _loss_of(facts, module, backward), module.statement_of(backward)
    while not (forward := _forward_before(facts, module, statement, loss)):
        outer = module.parent(statement)
        if outer is region or not isinstance(outer, ast.stmt) or runs_a_model(facts, loss):
            break
        statement = outer
    reaching = _calls_leading_to(facts.events("forward")) - {backward}
    calls = _in_order([call for call in syntax.calls_in(*forward, loss) if call in reaching])
    updates = (update_calls(facts, outer) for outer in (region, *loops[1:2]))
    return Step(
        module,
        backward,
        loss,
        forward,
        list(filter(facts.calls_a_model, calls)),
        calls,
        next(filter(None, updates), []),
        loops,
        is_only_backward=len(backward_calls(facts, region)) == 1,
    )


def _loss_of(facts: StepFacts, module: Module, backward: ast.Call) -> ast.expr:
    """Return the loss of `loss.backward()`, or of a call like `accelerator.backward(loss)`."""
    owner = syntax.receiver(backward)
    is_own = any(e.direct and e.site.node is backward for e in facts.under(backward, "backward"))
    if owner and is_own and not module.callee(backward):
        return owner
    return backward.args[0] if backward.args else backward


def _forward_before(
    facts: StepFacts, module: Module, statement: ast.stmt, loss: ast.expr
) -> list[ast.stmt]:
    block, wanted, needed = module.block_of(statement), syntax.variables_read(loss), []
    for index in reversed(range(block.index(statement))):
        earlier = block[index]
        if backward_calls(facts, earlier) or update_calls(facts, earlier):
            break
        # A forward pass may be for a later backward pass, as in a GAN.
        if syntax.variables_written(earlier) & wanted or facts.under(earlier, "forward"):
            wanted |= syntax.variables_read(earlier)
            needed.append(index)
    heavy = [index for index in needed if runs_a_model(facts, block[index])]
    return block[heavy[-1] : needed[0] + 1] if heavy else []


def _in_order(calls: list[ast.Call]) -> list[ast.Call]:
    return sorted(calls, key=lambda call: (call.lineno, call.col_offset))
