"""Tells a copy to a device from a cast, which `Tensor.to` also makes."""

import ast

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.syntax import argument, method_name, string


def moves_to_a_device(module: Module, call: ast.Call) -> bool:
    target = argument(call, 0, "device") if method_name(call) == "to" else None
    if target is None:
        return method_name(call) == "cuda"
    bindings = module.bindings(target.id, target) if isinstance(target, ast.Name) else []
    for value in (target, *(binding.value for binding in bindings if binding.value)):
        is_dtype = (module.qualified(value) or "").startswith("torch.")
        if is_dtype or getattr(value, "attr", None) == "dtype":
            return False
    if string(target) == "cpu":
        return False
    return not (isinstance(target, ast.Name) and _is_used_as_a_tensor(module, target))


def _is_used_as_a_tensor(module: Module, name: ast.Name) -> bool:
    uses = map(module.parent, module.reads(name))
    return any(
        isinstance(use, ast.BinOp | ast.Subscript)
        or (isinstance(use, ast.Attribute) and use.attr not in ("type", "index", "startswith"))
        for use in uses
    )
