"""Reads loops and comprehensions that go over a model's parameters."""

import ast

from profine_ls.analysis.origins import origins
from profine_ls.analysis.python.syntax import method_name, receiver, variable
from profine_ls.rules.base import Module, Program, Reason, because


def holds_a_generator(program: Program, module: Module, node: ast.expr) -> bool:
    """Tell whether a variable holds `model.parameters()`, which gives nothing the second time."""
    is_generator = any(method_name(o) == "parameters" for _, o in origins(program, module, node))
    return is_generator and variable(node) is not None


def guarded_body(loop: ast.For) -> tuple[list[ast.stmt], ast.expr | None]:
    """Return what the loop does, and the condition for it."""
    match loop.body:
        case [ast.If(test=test, orelse=[], body=body)]:
            return body, test
    return loop.body, None


def without_data(node: ast.expr) -> ast.expr:
    """Return `p.grad` for `p.grad.data` and for `p.grad.detach()`."""
    if isinstance(node, ast.Attribute) and node.attr == "data":
        return without_data(node.value)
    return without_data(receiver(node) or node) if method_name(node) == "detach" else node


def used_after(module: Module, loop: ast.For) -> Reason | None:
    for name in (node for node in ast.walk(loop.target) if isinstance(node, ast.Name)):
        bound = [module.statement_of(binding.node) for binding in module.bindings(name.id, name)]
        for read in module.reads(name):
            if any(isinstance(other, ast.For) and module.is_within(read, other) for other in bound):
                continue
            # An assignment that must run before the read, and not before the loop, hides its value.
            if not any(
                isinstance(other, ast.Assign)
                and (other.end_lineno or 0) < read.lineno
                and not other.lineno < loop.lineno < read.lineno
                and any(around in module.block_of(other) for around in module.ancestors(read))
                for other in bound
            ):
                return because("used_after_loop", name=name.id)
    return None
