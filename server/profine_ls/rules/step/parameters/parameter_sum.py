"""Finds a penalty or a gradient norm that is summed one parameter at a time."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python import syntax
from profine_ls.rules.base import Finding, Fix, Module, Rule
from profine_ls.rules.lints.formulas.operations import operation_of
from profine_ls.rules.spelling import operand, spell, text_of
from profine_ls.rules.step.parameters.parameter_loops import guarded_body, used_after, without_data

_MESSAGE = "This sum runs several operators for each parameter; joined, they need a few in all."


class _Term(NamedTuple):
    """This is the sum of a tensor's squares or absolute values, or its norm."""

    tensor: ast.expr
    kind: str  # This is "square", "abs" or "norm".
    is_read: bool = False  # The code reads it with `.item()`.
    factor: ast.expr | None = None


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    sums: list[tuple[ast.expr | ast.For, Fix]] = [*_in_comprehensions(module), *_in_loops(module)]
    for node, fix in sums:
        if facts.under(node, "parameter"):
            obstacle = used_after(module, node) if isinstance(node, ast.For) else None
            yield Finding(module, node, _MESSAGE, obstacle or fix)


def _in_comprehensions(module: Module) -> Iterator[tuple[ast.expr, Fix]]:
    for call in module.calls_named("sum"):
        match call:
            case ast.Call(
                ast.Name(), [ast.GeneratorExp(value, [each]) | ast.ListComp(value, [each])]
            ):
                if code := _total(module, value, each.target, each.iter, each.ifs):
                    imports = spell(module, "torch", call).imports
                    yield call, Fix(replacements={call: code}, imports=imports)


def _in_loops(module: Module) -> Iterator[tuple[ast.For, Fix]]:
    for loop in module.nodes(ast.For):
        body, guard = guarded_body(loop)
        match body:
            case [ast.Assign([ast.Name() as name], value), last] if len(module.reads(name)) == 1:
                inlined = {name.id: value}
            case [last]:
                inlined = {}
            case _:
                continue
        match last:
            case ast.AugAssign(ast.Name(total), ast.Add(), value):
                start = f"{total} += "
            case ast.Assign([ast.Name(total)], ast.BinOp(ast.Name(old), ast.Add(), value)) if (
                old == total
            ):
                start = f"{total} = {total} + "
            case _:
                continue
        guards = [guard] if guard else []
        if not loop.orelse and (
            code := _total(module, value, loop.target, loop.iter, guards, inlined)
        ):
            imports = spell(module, "torch", loop).imports
            yield loop, Fix(before={loop: start + code}, removals=(loop,), imports=imports)


def _total(
    module: Module,
    value: ast.expr,
    target: ast.expr,
    source: ast.expr,
    guards: list[ast.expr],
    inlined: dict[str, ast.expr] | None = None,
) -> str | None:
    term, name = _term(module, value, inlined or {}), syntax.variable(target)
    if term is None or syntax.variable(without_data(term.tensor)) not in (name, f"{name}.grad"):
        return None
    if term.factor and (syntax.calls_in(term.factor) or name in syntax.names_in(term.factor)):
        return None
    torch, tensor = spell(module, "torch", source).code, text_of(module, term.tensor)
    each = f"for {name} in {text_of(module, source)}" + "".join(
        f" if {text_of(module, g)}" for g in guards
    )
    if term.kind == "norm":
        code = f"{torch}.stack({torch}._foreach_norm([{tensor} {each}])).sum()"
    else:
        code = f"{torch}.cat([{tensor}.flatten() {each}]).{term.kind}().sum()"
    factor = f"{operand(module, term.factor)} * " if term.factor else ""
    return factor + code + (".item()" if term.is_read else "")


def _term(module: Module, node: ast.expr, inlined: dict[str, ast.expr]) -> _Term | None:
    if isinstance(node, ast.Name) and node.id in inlined:
        return _term(module, inlined[node.id], {})
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        for factor, rest in ((node.left, node.right), (node.right, node.left)):
            if (inner := _term(module, rest, inlined)) and not inner.factor:
                return inner._replace(factor=factor)
    if base := _base_of_square(module, node):
        inner = _term(module, base, inlined)
        if inner and inner.kind == "norm" and not inner.factor:
            return inner._replace(kind="square")
        return None
    match operation_of(module, node):
        case ("item", subject, _) if inner := _term(module, subject, inlined):
            return inner._replace(is_read=True)
        case ("norm", subject, rest) if len(given := [*rest.args, *rest.keywords]) < 2:
            order = syntax.argument(rest, 0, "p") if given else ast.Constant(2)
            kind = {1.0: "abs", 2.0: "norm"}.get(syntax.number(order) or 0)
            return _Term(subject, kind) if kind else None
        case ("sum", subject, ast.Call(args=[], keywords=[])):
            if base := _base_of_square(module, subject):
                return _Term(base, "square")
            found = operation_of(module, subject)
            return _Term(found.subject, "abs") if found and found.name == "abs" else None
    return None


def _base_of_square(module: Module, node: ast.expr) -> ast.expr | None:
    match node, operation_of(module, node):
        case ast.BinOp(base, ast.Pow(), power), _ if syntax.number(power) == 2:
            return base
        case ast.BinOp(base, ast.Mult(), other), _ if syntax.same(base, other):
            return base
        case _, ("pow", base, ast.Call(args=[power])) if syntax.number(power) == 2:
            return base
        case _, ("square", base, _):
            return base
    return None


RULES = [Rule("parameter_sum", find)]
