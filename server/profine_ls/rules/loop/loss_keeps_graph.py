"""A loss that is summed or listed with its graph attached."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import (
    method_name,
    receiver,
    variable,
    variables_read,
    variables_written,
)
from profine_ls.analysis.steps import Step, steps_in
from profine_ls.analysis.training import is_conditional
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule


def find(program: Program, module: Module) -> Iterator[Finding]:
    seen = set()
    for step in steps_in(program, module):
        name = variable(step.loss)
        uses = (n for n in ast.walk(step.region) if isinstance(n, ast.Name | ast.Attribute))
        for use in uses if name else ():
            if variable(use) != name or use in seen or not isinstance(use.ctx, ast.Load):
                continue
            keeper = _keeper(module, use)
            if keeper and _outlives(step, keeper) and not _is_differentiated(step, keeper):
                seen.add(use)
                if not _was_rebound(step, use):
                    message = (
                        f"`{keeper}` keeps the loss with its graph, so memory grows on every step."
                    )
                    yield Finding(
                        module,
                        use,
                        message,
                        Fix(replacements={use: f"{name}.detach()"}),
                        WHOLE_STEP,
                    )


def _keeper(module: Module, loss: ast.expr) -> str | None:
    node: ast.AST = loss
    while isinstance(parent := module.parent(node), ast.BinOp):
        node = parent
    match parent:
        case ast.AugAssign(target=total, op=ast.Add()):
            return variable(total)
        case ast.Assign(targets=[total]) if variable(total) in variables_read(node):
            return variable(total)
        case ast.Call() if method_name(parent) == "append":
            return variable(receiver(parent))
    return None


def _outlives(step: Step, keeper: str) -> bool:
    """Not set afresh in each step."""
    return keeper != variable(step.loss) and not any(
        isinstance(node, ast.Assign)
        and keeper in variables_written(*node.targets) - variables_read(node.value)
        and not is_conditional(step.module, node, step.region)
        for node in ast.walk(step.region)
    )


def _is_differentiated(step: Step, keeper: str) -> bool:
    scope = step.module.scope_of(step.backward)
    derived = {keeper}
    for node in (n for n in ast.walk(scope) if isinstance(n, ast.Assign | ast.AugAssign)):
        derived |= variables_written(node) if variables_read(node.value) & derived else set()
    uses_graph = step.backward.keywords or step.module.calls_to("torch.autograd.grad")
    return bool(uses_graph) or bool(variables_read(*step.module.calls_named("backward")) & derived)


def _was_rebound(step: Step, use: ast.expr) -> bool:
    """As in `loss = loss.item()`, after the backward pass."""
    assignments = (n for n in ast.walk(step.region) if isinstance(n, ast.Assign))
    between = (n for n in assignments if step.backward.lineno < n.lineno < use.lineno)
    return variable(use) in variables_written(*between)


RULE = Rule("loss_keeps_graph", find)
