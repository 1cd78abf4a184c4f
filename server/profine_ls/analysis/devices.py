"""Recognizes devices, and copies to them."""

import ast

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import argument, last_name, method_name

_MAX_DEPTH = 4


def moves_to_device(program: Program, module: Module, call: ast.Call) -> bool:
    target = argument(call, 0, "device") if method_name(call) == "to" else None
    return method_name(call) == "cuda" or bool(target and is_device(program, module, target))


def is_device(program: Program, module: Module, node: ast.expr) -> bool:
    """`to` also takes dtypes and tensors."""
    if last_name(node).lower().endswith("device"):
        return True
    values = program.values(module, node) or [Located(module, node)]
    return all(_names_accelerator(where, value) for where, value in values)


def is_surely_a_device(module: Module, node: ast.expr, depth: int = 0) -> bool:
    """Whether each value that it can have is written out as a string or as a `torch.device`."""
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr():
            return True
        case ast.IfExp():
            values: list[ast.expr | None] = [node.body, node.orelse]
        case ast.Name() if depth < _MAX_DEPTH:
            values = [binding.value for binding in module.bindings(node.id, node)]
        case _:
            return module.callee(node) == "torch.device"
    return bool(values) and all(
        value is not None and is_surely_a_device(module, value, depth + 1) for value in values
    )


def _names_accelerator(module: Module, node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=str(name)):
            return name != "cpu"
        case ast.IfExp():
            return _names_accelerator(module, node.body) or _names_accelerator(module, node.orelse)
    return last_name(node) == "device" or module.callee(node) == "torch.device"
