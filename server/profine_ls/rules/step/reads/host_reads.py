"""Recognizes reads of a tensor's value, each of which synchronizes the host with the GPU."""

import ast
from typing import Literal, NamedTuple

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import method_name, receiver, variable
from profine_ls.rules.base import Module

_ON_THE_WAY = ("cpu", "detach", "item", "numpy", "tolist")


class HostRead(NamedTuple):
    call: ast.Call
    tensor: ast.expr
    gives: Literal["number", "tensor", "other"]
    is_float: bool  # Otherwise, it is a count or a truth value.


def host_read(facts: StepFacts, module: Module, call: ast.Call) -> HostRead | None:
    """Return the read if this is the outermost call of a chain like `loss.detach().item()`."""
    outer = module.parent(call)
    if getattr(outer, "attr", None) in _ON_THE_WAY or not facts.under(call, "read"):
        return None
    is_cast = variable(call.func) == "float" and len(call.args) == 1
    if isinstance(outer, ast.Call) and variable(outer.func) == "float":
        return None
    node = call.args[0] if is_cast else call
    methods = []
    while (name := method_name(node) or getattr(node, "attr", None)) in (*_ON_THE_WAY, "data"):
        methods.append(name)
        node = receiver(node) or getattr(node, "value", node)
    is_float = bool(facts.under(call, "float_read"))
    if "item" in methods or is_cast:
        return HostRead(call, node, "number", is_float)
    is_tensor = set(methods) <= {"cpu", "detach", "data"}
    return HostRead(call, node, "tensor" if is_tensor else "other", is_float) if methods else None
