"""A loss that is summed or listed with its graph attached."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python import syntax
from profine_ls.analysis.steps import Step, steps_in
from profine_ls.analysis.training import is_conditional
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Rule


def find(program: Program, module: Module) -> Iterator[Finding]:
    seen = set()
    for step in steps_in(program, module):
        name = syntax.variable(step.loss)
        uses = (n for n in ast.walk(step.region) if isinstance(n, ast.Name | ast.Attribute))
        for use in uses if name else ():
            if syntax.variable(use) != name or use in seen or not isinstance(use.ctx, ast.Load):
                continue
            keeper = _keeper(module, use)
            if keeper and _outlives(step, keeper) and not _is_differentiated(step, keeper):
                seen.add(use)
                if not _was_rebound(step, use):
                    message = (
                        f"`{keeper}` keeps the loss with its graph, so memory grows on every step."
                    )
                    fix = Fix(replacements={use: f"{name}.detach()"})
                    yield Finding(module, use, message, fix, WHOLE_STEP)


def _keeper(module: Module, loss: ast.expr) -> str | None:
    node: ast.AST = loss
    while isinstance(parent := module.parent(node), ast.BinOp):
        node = parent
    match parent:
        case ast.AugAssign(target=total, op=ast.Add()):
            return syntax.variable(total)
        case ast.Assign(targets=[total]) if syntax.variable(total) in syntax.variables_read(node):
            return syntax.variable(total)
        case ast.Call() if syntax.method_name(parent) == "append":
            return syntax.variable(syntax.receiver(parent))
    return None


def _outlives(step: Step, keeper: str) -> bool:
    """Not set afresh in each step."""
    return keeper != syntax.variable(step.loss) and not any(
        isinstance(node, ast.Assign)
        and keeper in syntax.variables_written(*node.targets) - syntax.variables_read(node.value)
        and not is_conditional(step.module, node, step.region)
        for node in ast.walk(step.region)
    )


def _is_differentiated(step: Step, keeper: str) -> bool:
    scope = step.module.scope_of(step.backward)
    derived = {keeper}
    for node in (n for n in ast.walk(scope) if isinstance(n, ast.Assign | ast.AugAssign)):
        derived |= (
            syntax.variables_written(node) if syntax.variables_read(node.value) & derived else set()
        )
    uses_graph = step.backward.keywords or step.module.calls_to("torch.autograd.grad")
    return bool(uses_graph) or bool(
        syntax.variables_read(*step.module.calls_named("backward")) & derived
    )


def _was_rebound(step: Step, use: ast.expr) -> bool:
    """As in `loss = loss.item()`, after the backward pass."""
    assignments = (n for n in ast.walk(step.region) if isinstance(n, ast.Assign))
    between = (n for n in assignments if step.backward.lineno < n.lineno < use.lineno)
    return syntax.variable(use) in syntax.variables_written(*between)


RULE = Rule("loss_keeps_graph", find)
