"""A tensor that is the same in every forward pass, and is built in each."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.models import forward_around
from profine_ls.analysis.python.syntax import self_attribute
from profine_ls.analysis.training import is_conditional
from profine_ls.rules.base import Finding, Module, Program, Rule

_BUILDERS = [f"torch.{name}" for name in "arange eye hann_window linspace tensor tril triu".split()]


def find(program: Program, module: Module) -> Iterator[Finding]:
    reported = set()
    for call in module.calls_to(*_BUILDERS):
        forward, statement = forward_around(program, module, call), module.statement_of(call)
        if forward is None or statement in reported or is_conditional(module, call, forward):
            continue
        is_scalar = module.callee(call) == "torch.tensor" and not any(
            isinstance(a, ast.List) for a in call.args
        )
        if not is_scalar and call.args and _is_fixed(program, module, call):
            reported.add(statement)
            message = "This tensor is the same in every forward pass. Build it once, as a buffer."
            yield Finding(module, call, message)


def _is_fixed(program: Program, module: Module, node: ast.expr) -> bool:
    match node:
        case ast.Constant():
            return True
        case ast.Call():
            given = [
                *node.args,
                *(k.value for k in node.keywords if k.arg not in ("device", "dtype")),
            ]
            is_pure = module.callee(node) in (*_BUILDERS, "torch.ones")
            return is_pure and all(_is_fixed(program, module, part) for part in given)
        case ast.Attribute() if self_attribute(node):
            values = program.values(module, node) or []
            is_set_once = [getattr(m.function_of(v), "name", "") for m, v in values] == ["__init__"]
            return is_set_once and not isinstance(values[0].node, ast.Call)
        case ast.BinOp() | ast.UnaryOp() | ast.List() | ast.Tuple():
            parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
            return all(_is_fixed(program, module, part) for part in parts)
    return False


RULE = Rule("constant_in_forward", find)
