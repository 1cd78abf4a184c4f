"""Divides a training step into what a CUDA graph captures and what stays outside."""

import ast
from dataclasses import dataclass

from profine_ls.reading.steps import Step
from profine_ls.reading.syntax import (
    calls_in,
    method_name,
    names_in,
    receiver,
    variable,
    variables_read,
    variables_written,
    words_in,
)
from profine_ls.reading.training import Loop

_ON_GRADIENTS = {"backward", "zero_grad", "clip_grad_norm_", "clip_grad_value_"}
_JUMPS = ast.Break | ast.Continue | ast.Return | ast.Raise | ast.Yield


class Unsuitable(Exception):
    """Why the step cannot be captured."""


@dataclass(frozen=True)
class GraphPlan:
    captured: list[ast.stmt]
    call_site: ast.stmt  # the captured statement in whose place the graph runs
    optimizer: ast.expr
    inputs: list[str]
    outputs: list[str]


def plan_graph(step: Step) -> GraphPlan:
    if not step.loops or not step.forward:
        raise Unsuitable("the forward pass and the update are not statements of one loop")
    if len(step.updates) != 1 or step.updates[0].args or not step.is_only_backward:
        raise Unsuitable("it needs one backward pass and one plain optimizer step")
    module, body, optimizer = step.module, step.loops[0].body, receiver(step.updates[0])
    update, first = module.statement_of(step.updates[0]), step.forward[0]
    if optimizer is None or first not in body or update not in body:
        raise Unsuitable("the update does not follow every forward pass")
    span = body[body.index(first) : body.index(update) + 1]
    clearings = [s for s in body if isinstance(s, ast.Expr) and method_name(s.value) == "zero_grad"]
    if not clearings:
        raise Unsuitable("the gradients are not cleared on every step")
    captured = sorted({*_needed(step, span, update), *clearings}, key=body.index)
    whole = body[body.index(captured[0]) : body.index(captured[-1]) + 1]
    for statement in (s for s in whole if s not in captured):
        _require_movable(step, statement, captured, is_early=statement.lineno < first.lineno)
    inputs = _inputs(step.loops, captured)
    return GraphPlan(captured, first, optimizer, inputs, _outputs(step, captured, inputs))


def _needed(step: Step, span: list[ast.stmt], update: ast.stmt) -> list[ast.stmt]:
    needed, wanted = [], set[str]()
    for statement in reversed(span):
        is_core = statement is update or any(
            (method_name(call) or variable(call.func)) in _ON_GRADIENTS
            for call in calls_in(statement)
        )
        if is_core or variables_written(statement) & wanted:
            needed.append(statement)
            wanted |= variables_read(statement)
    return needed


def _require_movable(
    step: Step, statement: ast.stmt, captured: list[ast.stmt], is_early: bool
) -> None:
    """It will run before or after the whole step, and must not be able to tell."""
    line = f"line {statement.lineno}"
    if any(isinstance(node, _JUMPS) for node in ast.walk(statement)):
        raise Unsuitable(f"{line} may leave the step halfway, depending on the data")
    if is_early:
        return
    owners = {variable(call.func) for call in step.model_calls} | {
        variable(receiver(step.updates[0]))
    }
    later = [other for other in captured if other.lineno > statement.lineno]
    is_before_update = statement.lineno < step.updates[0].lineno
    sees_state = variables_read(statement) & owners or any(
        "sched" in w for w in words_in(statement)
    )
    if (is_before_update and sees_state) or "grad" in words_in(statement):
        raise Unsuitable(f"{line} uses the model or the optimizer in the middle of the step")
    if variables_read(statement) & variables_written(*later):
        raise Unsuitable(f"{line} reads a value that the step changes afterwards")


def _inputs(loops: list[Loop], captured: list[ast.stmt]) -> list[str]:
    varying = variables_written(loops[-1])
    counters = {name for loop in loops for name in _counters(loop)}
    inputs: list[str] = []
    own: set[str] = set()
    for statement in _simple_statements(captured):
        loads = (n for n in ast.walk(statement) if isinstance(getattr(n, "ctx", None), ast.Load))
        reads = [variable(node) for node in sorted(loads, key=_position)]
        reads += [variable(statement.target)] if isinstance(statement, ast.AugAssign) else []
        local = {
            n
            for c in ast.walk(statement)
            if isinstance(c, ast.comprehension)
            for n in names_in(c.target)
        }
        for name in (
            name for name in reads if name in varying - own - local and name not in inputs
        ):
            if name is None or "." in name or name in counters:
                raise Unsuitable(
                    f"`{name}` changes from step to step, and a replay would not see that"
                )
            inputs.append(name)
        own |= variables_written(statement)
    if not inputs:
        raise Unsuitable("the step takes no batch")
    return inputs


def _simple_statements(statements: list[ast.stmt]) -> list[ast.AST]:
    """In order, with the header of a compound statement before its body."""
    flat: list[ast.AST] = []
    for statement in statements:
        children = list(ast.iter_child_nodes(statement))
        inner = [child for child in children if isinstance(child, ast.stmt)]
        flat += (
            [*(c for c in children if c not in inner), *_simple_statements(inner)]
            if inner
            else [statement]
        )
    return flat


def _position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _counters(loop: Loop) -> set[str]:
    counted = {
        variable(n.target) or ""
        for n in ast.walk(loop)
        if isinstance(n, ast.AugAssign) and isinstance(n.value, ast.Constant)
    }
    match loop:
        case ast.For(target=index, iter=ast.Call(func=ast.Name(id="range"))):
            return counted | names_in(index)
        case ast.For(
            target=ast.Tuple(elts=[index, _]), iter=ast.Call(func=ast.Name(id="enumerate"))
        ):
            return counted | names_in(index)
    return counted


def _outputs(step: Step, captured: list[ast.stmt], inputs: list[str]) -> list[str]:
    module, inside = step.module, {node for statement in captured for node in ast.walk(statement)}
    targets = (n for n in inside if isinstance(n, ast.Name | ast.Attribute | ast.Subscript))
    stores = (node for node in targets if isinstance(node.ctx, ast.Store))
    outputs = []
    for node in sorted(stores, key=_position):
        if isinstance(node, ast.Subscript):
            raise Unsuitable(
                f"line {node.lineno} stores into a container, which a replay would not"
            )
        is_carried = isinstance(node, ast.Name) and node.id in inputs
        if (
            not isinstance(node, ast.Name)
            or is_carried
            or not inside.issuperset(module.reads(node))
        ):
            outputs.append(ast.unparse(node))
    return list(dict.fromkeys(outputs))
