"""The anatomy of a hand-written training step: forward pass, backward pass and update."""

import ast
from dataclasses import dataclass

from profine_ls.reading.calls import CallGraph
from profine_ls.reading.models import is_model
from profine_ls.reading.module import Function, Module
from profine_ls.reading.program import Program
from profine_ls.reading.syntax import (
    calls_in,
    method_name,
    receiver,
    variables_read,
    variables_written,
)
from profine_ls.reading.training import Loop, Training, enclosing_loops, stepped_optimizer


@dataclass(frozen=True)
class Step:
    module: Module
    backward: ast.Call
    loss: ast.expr
    # Adjacent statements from the first call of a model to the loss. Empty if there are none.
    forward: list[ast.stmt]
    model_calls: list[ast.Call]
    loops: list[Loop]  # around it in its own function, innermost first

    @property
    def region(self) -> Loop | Function | ast.Module:
        return self.loops[0] if self.loops else self.module.scope_of(self.backward)

    @property
    def updates(self) -> list[ast.Call]:
        """Calls of an optimizer, which may be one loop further out when gradients accumulate."""
        for region in (self.region, *self.loops[1:2]):
            if found := [call for call in calls_in(region) if stepped_optimizer(call)]:
                return found
        return []

    @property
    def anchor(self) -> ast.expr:
        """Where to report something about the step as a whole."""
        return self.model_calls[0] if self.model_calls else self.backward

    @property
    def is_only_backward(self) -> bool:
        return [method_name(call) for call in calls_in(self.region)].count("backward") == 1


def steps_in(program: Program, module: Module) -> list[Step]:
    known = program.analysis(_by_module)
    if module not in known:
        training = program.analysis(Training)
        known[module] = [
            _step(program, module, call, loss)
            for call in module.calls_named("backward")
            if (loss := receiver(call)) and not _is_managed(loss) and not module.callee(call)
            if training.runs_in_step(module, call)
        ]
    return known[module]


def first_steps(program: Program, module: Module) -> list[Step]:
    """One step for each loop."""
    return list({step.region: step for step in reversed(steps_in(program, module))}.values())[::-1]


def _by_module(_: Program) -> dict[Module, list[Step]]:
    return {}


def _is_managed(loss: ast.expr) -> bool:
    """In `accelerator.backward(loss)`, a library decides on precision and compilation."""
    return any(word in ast.unparse(loss).lower() for word in ("accelerator", "fabric", "engine"))


def _step(program: Program, module: Module, backward: ast.Call, loss: ast.expr) -> Step:
    loops = enclosing_loops(module, backward)
    limit = loops[0] if loops else module.scope_of(backward)
    statement = module.statement_of(backward)
    forward: list[ast.stmt] = []
    while not (forward := _forward_before(program, module, statement, loss)):
        outer = module.parent(statement)
        if outer is limit or not isinstance(outer, ast.stmt):
            break
        statement = outer
    calls = calls_in(*forward) or calls_in(loss)
    models = [call for call in calls if is_model(program, module, call.func)]
    return Step(module, backward, loss, forward, models, loops)


def _forward_before(
    program: Program, module: Module, statement: ast.stmt, loss: ast.expr
) -> list[ast.stmt]:
    block = module.block_of(statement)
    wanted = variables_read(loss)
    needed = []
    for index in reversed(range(block.index(statement))):
        if any(method_name(call) == "backward" for call in calls_in(block[index])):
            break
        if variables_written(block[index]) & wanted:
            wanted |= variables_read(block[index])
            needed.append(index)
    heavy = [index for index in needed if _computes(program, module, block[index])]
    return block[heavy[-1] : needed[0] + 1] if heavy else []


def _computes(program: Program, module: Module, statement: ast.stmt) -> bool:
    """Whether it calls a model, directly or through a helper, or multiplies matrices."""
    if any(isinstance(node, ast.MatMult) for node in ast.walk(statement)):
        return True
    reached = program.analysis(CallGraph).reached(module, statement)
    return any(
        method_name(call) in ("mm", "matmul", "bmm") or is_model(program, where, call.func)
        for where, region in reached
        for call in calls_in(region)
    )
