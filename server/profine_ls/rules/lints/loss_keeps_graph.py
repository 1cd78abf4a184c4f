"""Finds a loss that is summed or listed with its graph attached."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.loops import conditions_of, region_of
from profine_ls.analysis.training_code import written_backward
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Lint, Module, Program


def find(program: Program, module: Module) -> Iterator[Finding]:
    seen = set()
    for backward in written_backward(module):
        name, region = syntax.variable(syntax.receiver(backward)), region_of(module, backward)
        uses = (n for n in ast.walk(region) if isinstance(n, ast.Name | ast.Attribute))
        for use in uses if name and region is not module.tree else ():
            if syntax.variable(use) != name or use in seen or not isinstance(use.ctx, ast.Load):
                continue
            keeper = _keeper(module, use)
            if not keeper or keeper == name or not _outlives(module, region, keeper):
                continue
            seen.add(use)
            if not (
                _is_differentiated(module, backward, keeper) or _was_rebound(region, backward, use)
            ):
                message = f"`{keeper}` keeps the loss with its graph, so memory grows in each step."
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


def _outlives(module: Module, region: ast.AST, keeper: str) -> bool:
    """Tell whether the variable outlives a step, because no step sets it afresh."""
    return not any(
        isinstance(node, ast.Assign)
        and keeper in syntax.variables_written(*node.targets) - syntax.variables_read(node.value)
        and not conditions_of(module, node, region)
        for node in ast.walk(region)
    )


def _is_differentiated(module: Module, backward: ast.Call, keeper: str) -> bool:
    scope = module.scope_of(backward)
    derived = {keeper}
    for node in (n for n in ast.walk(scope) if isinstance(n, ast.Assign | ast.AugAssign)):
        if syntax.variables_read(node.value) & derived:
            derived |= syntax.variables_written(node)
    uses_graph = backward.keywords or module.calls_to("torch.autograd.grad")
    return bool(uses_graph) or bool(
        syntax.variables_read(*module.calls_named("backward")) & derived
    )


def _was_rebound(region: ast.AST, backward: ast.Call, use: ast.expr) -> bool:
    """Tell whether the loss is assigned after the backward pass, as in `loss = loss.item()`."""
    assignments = (n for n in ast.walk(region) if isinstance(n, ast.Assign))
    between = (n for n in assignments if backward.lineno < n.lineno < use.lineno)
    return syntax.variable(use) in syntax.variables_written(*between)


RULES = [Lint("loss_keeps_graph", find)]
