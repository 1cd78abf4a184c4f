"""Reads of a tensor's value, each of which makes the host wait for the GPU."""

import ast
from typing import Literal, NamedTuple

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import method_name, receiver, variable, words_in
from profine_ls.analysis.tensors import is_loss, is_tensor
from profine_ls.analysis.training import Loop, Training, is_conditional

_ON_THE_WAY = ("cpu", "detach", "item", "numpy", "tolist")


class HostRead(NamedTuple):
    call: ast.Call
    tensor: ast.expr
    gives: Literal["number", "tensor", "other"]


def host_read(program: Program, module: Module, call: ast.Call) -> HostRead | None:
    """For the outermost call of a chain such as `loss.detach().cpu().item()`."""
    outer = module.parent(call)
    if isinstance(outer, ast.Attribute) and outer.attr in _ON_THE_WAY:
        return None
    is_cast = variable(call.func) == "float" and len(call.args) == 1
    if isinstance(outer, ast.Call) and variable(outer.func) == "float":
        return None
    node = call.args[0] if is_cast else call
    methods = []
    while (name := method_name(node) or getattr(node, "attr", None)) in (*_ON_THE_WAY, "data"):
        methods.append(name)
        node = receiver(node) or getattr(node, "value", node)
    if "item" in methods or (
        is_cast and (methods or is_tensor(program, module, node) or _is_named_loss(node))
    ):
        return HostRead(call, node, "number")
    if "cpu" in methods:
        return HostRead(
            call, node, "tensor" if set(methods) <= {"cpu", "detach", "data"} else "other"
        )
    return None


def is_read_in_every_step(program: Program, module: Module) -> bool:
    """Whether the training that runs this file waits for a value in each step anyway."""
    related = program.related_to(module)
    loops = program.analysis(Training).loops
    return any(always_reads(where, loop) for where, loop in loops if where.path in related)


def always_reads(module: Module, loop: Loop) -> bool:
    reads = (call for call in module.calls_named("item") if module.is_within(call, loop))
    return not all(is_conditional(module, call, loop) for call in reads)


def forward_reads_values(module: Module) -> bool:
    functions = ((call, module.function_of(call)) for call in module.calls_named("item", "tolist"))
    return any(
        function and function.name == "forward" and not is_conditional(module, call, function)
        for call, function in functions
    )


def is_count(node: ast.expr) -> bool:
    """A number of matches, which is an integer and has no graph."""
    summed = receiver(node) if method_name(node) == "sum" else None
    return isinstance(summed, ast.Compare) or (summed is not None and method_name(summed) == "eq")


def is_fraction(program: Program, module: Module, node: ast.expr) -> bool:
    return (
        _is_named_loss(node)
        or method_name(node) in ("mean", "norm")
        or is_loss(program, module, node)
    )


def _is_named_loss(node: ast.expr) -> bool:
    return variable(node) is not None and any("loss" in word.lower() for word in words_in(node))
