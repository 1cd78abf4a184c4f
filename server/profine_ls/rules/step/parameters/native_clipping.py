"""Finds gradients that are clipped or scaled one parameter at a time."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python import syntax
from profine_ls.rules.base import Finding, Fix, Module, Rule
from profine_ls.rules.spelling import spell, text_of
from profine_ls.rules.step.parameters.parameter_loops import (
    guarded_body,
    holds_a_generator,
    used_after,
    without_data,
)

_MESSAGE = "This loop launches a kernel for each gradient; torch can take them together."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loop in module.nodes(ast.For) if module.uses("grad") else ():
        (statement, *others), guard = guarded_body(loop)
        name = syntax.variable(loop.target)
        is_plain = guard is None or ast.unparse(guard) == f"{name}.grad is not None"
        if others or loop.orelse or not name or not is_plain:
            continue
        match _change_of(statement, f"{name}.grad"):
            case (method, given) if name not in syntax.variables_read(*given):
                torch, source = spell(module, "torch", loop), text_of(module, loop.iter)
                code = _code(module, torch.code, method, given, name, source)
            case _:
                continue
        is_used_up = isinstance(loop.iter, ast.Name) and len(module.reads(loop.iter)) > 1
        if is_used_up and holds_a_generator(facts.program, module, loop.iter):
            continue
        if code and facts.ran(module, loop):
            fix = Fix(before={loop: code}, removals=(loop,), imports=torch.imports)
            yield Finding(module, loop, _MESSAGE, used_after(module, loop) or fix)


def _change_of(statement: ast.stmt, gradient: str) -> tuple[str, list[ast.expr]] | None:
    """Return the in-place method that the statement amounts to, and its arguments."""
    match statement:
        case ast.AugAssign(
            ast.Subscript(target, ast.Slice(None, None, None)) | target, ast.Mult(), factor
        ):
            call = ast.Call(ast.Attribute(target, "mul_"), [factor], [])
        case ast.Expr(ast.Call(keywords=[]) as written):
            call = written
        case _:
            return None
    method, given, subject = syntax.method_name(call) or "", call.args, syntax.receiver(call)
    is_plain = (
        subject
        and syntax.variable(without_data(subject)) == gradient
        and not syntax.calls_in(*given)
    )
    return (method, given) if is_plain else None


def _code(
    module: Module, torch: str, method: str, given: list[ast.expr], name: str, source: str
) -> str | None:
    match method, given:
        case "clamp_" | "clip_", [ast.UnaryOp(ast.USub(), low), high] if syntax.same(low, high):
            limit = text_of(module, high)
            return f"{torch}.nn.utils.clip_grad_value_({source}, {limit})"
        case "mul_", [factor]:
            gradients = f"[{name}.grad for {name} in {source} if {name}.grad is not None]"
            return f"{torch}._foreach_mul_({gradients}, {text_of(module, factor)})"
    return None


RULES = [Rule("native_clipping", find)]
