"""What a CUDA graph cannot capture, or would capture once and never do again."""

import ast
from collections.abc import Iterator

from profine_ls.reading.calls import CallGraph
from profine_ls.reading.devices import moves_to_device
from profine_ls.reading.models import class_made_by, parts_of
from profine_ls.reading.module import Module
from profine_ls.reading.origins import origins
from profine_ls.reading.program import Located, Program
from profine_ls.reading.steps import Step
from profine_ls.reading.syntax import (
    method_name,
    receiver,
    self_attribute,
    variable,
    variables_written,
)
from profine_ls.reading.tensors import is_tensor
from profine_ls.rules.advice.boolean_mask_sync import is_mask

_READS = {"cpu", "item", "numpy", "tolist"}
_SIZED_BY_DATA = {"masked_select", "nonzero", "unique", "bincount", "pack_padded_sequence"}
_FROM_THE_HOST = ("torch.tensor", "torch.as_tensor", "torch.from_numpy", "torch.Tensor")
_HOST_STATE = ("random.", "numpy.random.", "time.", "logging.", "wandb.")
_KNOWN_MODELS = ("torch.nn.", "torchvision.models.")


def captured_code(
    program: Program, step: Step, statements: list[ast.stmt]
) -> list[Located[ast.AST]]:
    """The statements, the forward passes of the models' parts, and whatever those call."""
    roots: list[Located[ast.AST] | None] = [Located(step.module, s) for s in statements]
    for call in step.model_calls:
        for where, part in parts_of(program, step.module, call.func):
            if isinstance(part, ast.ClassDef):
                roots.append(program.method(where, part, "forward"))
    graph = program.analysis(CallGraph)
    return list(dict.fromkeys(found for root in roots if root for found in graph.reached(*root)))


def unseen_model(program: Program, step: Step) -> bool:
    made = (o for call in step.model_calls for o in origins(program, step.module, call.func))
    return not all(
        class_made_by(program, where, node) or (where.callee(node) or "").startswith(_KNOWN_MODELS)
        for where, node in made
    )


def hazards(
    program: Program, step: Step, code: list[Located[ast.AST]]
) -> Iterator[tuple[Located[ast.AST], str]]:
    for where, top in code:
        for node in ast.walk(top):
            is_in_model = not step.module.is_within(node, step.region)
            if what := _hazard(program, where, node, is_in_model):
                yield Located(where, node), f"{where.path}:{getattr(node, 'lineno', 1)} {what}"
    models = {variable(call.func) for call in step.model_calls}
    for name in sorted(variables_written(step.loops[-1])):
        if name in models or name.rpartition(".")[0] in models:
            yield Located(step.module, step.region), f"`{name}` changes while it trains"


def _hazard(program: Program, module: Module, node: ast.AST, is_in_model: bool) -> str | None:
    match node:
        case (
            ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test) | ast.Assert(test=test)
        ):
            if any(is_tensor(program, module, part) for part in _operands(test)):
                return "branches on a tensor's value"
        case ast.Subscript(ctx=ast.Load(), slice=index) if is_mask(program, module, index):
            return "gives a shape that depends on the data"
        case ast.Attribute(ctx=ast.Store()) | ast.Global() | ast.Nonlocal() if is_in_model:
            return "has a side effect in Python"
        case ast.Call():
            return _call_hazard(program, module, node)
    return None


def _call_hazard(program: Program, module: Module, call: ast.Call) -> str | None:
    callee, name = module.callee(call) or "", method_name(call) or variable(call.func)
    is_cast = name in ("float", "int", "bool") and not method_name(call) and bool(call.args)
    if name in _READS or (is_cast and is_tensor(program, module, call.args[0])):
        return "reads a value from the GPU"
    if name in _SIZED_BY_DATA:
        return "gives a shape that depends on the data"
    if callee in _FROM_THE_HOST or moves_to_device(program, module, call):
        return "copies from the host"
    is_kept = name == "append" and self_attribute(receiver(call) or call) is not None
    if name == "print" or is_kept or callee.startswith(_HOST_STATE):
        return "has a side effect in Python"
    return None


def _operands(test: ast.expr) -> list[ast.expr]:
    if isinstance(test, ast.BoolOp):
        return [part for value in test.values for part in _operands(value)]
    return _operands(test.operand) if isinstance(test, ast.UnaryOp) else [test]
