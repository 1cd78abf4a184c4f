"""Runs the body of a loop over rows for all rows at once, with torch.vmap."""

import ast
import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profine_ls.analysis.python.module import Module
from profine_ls.rules.transformations.base import (
    HotCode,
    Splice,
    Transformation,
    importing,
    indent_of,
    new_name,
    replacing,
)


class _Rows(NamedTuple):
    parameters: list[str]
    tensors: list[str]  # The first axis of each gives its parameter.
    body: list[ast.AST]


def _write(hot: HotCode) -> Iterator[list[Splice]]:
    module, found = hot.module, []
    for node in ast.walk(hot.statement):
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            found.append(_of_comprehension(module, node))
        elif isinstance(node, ast.For):
            found.append(_of_loop(module, node))
    yield from ([*splices, *importing(module, "torch")] for splices in found if splices)


def _of_comprehension(module: Module, node: ast.ListComp | ast.GeneratorExp) -> list[Splice]:
    clause, *others = node.generators
    rows = None if others or clause.ifs else _rows(module, clause.target, clause.iter, [node.elt])
    if rows is None:
        return []
    function = f"lambda {', '.join(rows.parameters)}: {ast.unparse(rows.body[0])}"
    mapped = f"torch.vmap({function})({', '.join(rows.tensors)})"
    match module.parent(node):
        case ast.Assign(targets=[ast.Name() as name]):
            later = _joining(module, module.reads(name))
            return [replacing(module, node, mapped), *later] if later else []
        case ast.Call() as call if suffix := _joined_by(module, call, node):
            return [replacing(module, call, mapped + suffix.strip())]
    return []


def _of_loop(module: Module, loop: ast.For) -> list[Splice]:
    *steps, last = loop.body
    if loop.orelse or not all(isinstance(step, ast.Assign) for step in steps):
        return []
    match last:
        case ast.AugAssign(target=ast.Name() as total, op=ast.Add(), value=value):
            form, others = f"{total.id} += {{}}.sum(0)", []
        case ast.Expr(ast.Call(func=ast.Attribute(ast.Name() as rows, "append"), args=[value])):
            reads = [use for use in module.reads(rows) if use is not rows]
            form, others = f"{rows.id} = {{}}", _joining(module, reads)
            if not others:
                return []
        case _:
            return []
    if (found := _rows(module, loop.target, loop.iter, [*steps, value])) is None:
        return []
    *body, result = map(ast.unparse, found.body)
    parameters, function = ", ".join(found.parameters), new_name(module, "of_one_row")
    indent = indent_of(module, loop)
    inner = indent_of(module, last) if last.lineno > loop.lineno else f"{indent}    "
    lines = [f"def {function}({parameters}):", *(inner + line for line in body)]
    lines.append(f"{inner}return {result}\n\n{indent}")
    definition = "\n".join(lines) if body else ""
    mapped = f"torch.vmap({function if body else f'lambda {parameters}: {result}'})"
    text = definition + form.replace("{}", f"{mapped}({', '.join(found.tensors)})")
    return [replacing(module, loop, text), *others]


def _joining(module: Module, reads: Sequence[ast.Name]) -> list[Splice]:
    """Replace the calls that join a list's rows, or return nothing if it has another use."""
    splices = []
    for read in reads:
        call = module.parent(read)
        if not (isinstance(call, ast.Call) and (suffix := _joined_by(module, call, read))):
            return []
        splices.append(replacing(module, call, read.id + suffix.strip()))
    return splices


def _joined_by(module: Module, call: ast.Call, rows: ast.expr) -> str | None:
    """Return what makes a tensor of rows into this call's result, with a space for nothing."""
    if call.args[:1] != [rows]:
        return None
    given = [*call.args[1:], *(each.value for each in call.keywords)]
    axis = ast.unparse(given[0]) if given else "0"
    if ast.unparse(call.func) == "sum" and not given:
        return ".sum(0)"
    if module.callee(call) == "torch.stack":
        return " " if axis == "0" else f".movedim(0, {axis})"
    return ".flatten(0, 1)" if module.callee(call) == "torch.cat" and axis == "0" else None


def _rows(module: Module, target: ast.expr, source: ast.expr, body: list[ast.AST]) -> _Rows | None:
    segment = module.source.segment
    match target, source:
        case ast.Name(id=index), ast.Call(func=ast.Name("range"), args=[count]):
            return _indexed(module, index, segment(count), copy.deepcopy(body))
        case ast.Tuple(elts=names), ast.Call(func=ast.Name("zip"), args=tensors):
            is_plain = len(names) == len(tensors) and all(isinstance(n, ast.Name) for n in names)
            return (
                _Rows([*map(segment, names)], [*map(segment, tensors)], body) if is_plain else None
            )
        case ast.Name(id=row), ast.Name() | ast.Attribute():
            return _Rows([row], [segment(source)], body)
    return None


def _indexed(module: Module, index: str, count: str, body: list[ast.AST]) -> _Rows | None:
    """Turn each `x[i]` and `x[:, i]` into a parameter, unless the index has another use."""
    parameters: dict[str, str] = {}

    class Rows(ast.NodeTransformer):
        def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
            whole, position = ast.unparse(node.value), ast.unparse(node.slice).strip("()")
            if not isinstance(node.value, ast.Name | ast.Attribute):
                return self.generic_visit(node)
            if position == index:
                rows = whole if count == f"len({whole})" else f"{whole}[:{count}]"
            elif position == f":, {index}":
                rows = f"{whole}[:, :{count}].transpose(0, 1)"
            else:
                return self.generic_visit(node)
            name = new_name(module, f"{whole.rpartition('.')[2]}_{index}")
            is_taken = name in parameters.values() and rows not in parameters
            return ast.Name(parameters.setdefault(rows, f"{name}_" if is_taken else name))

    body = [Rows().visit(node) for node in body]
    names = {n.id for node in body for n in ast.walk(node) if isinstance(n, ast.Name)}
    if index in names or not parameters:
        return None
    return _Rows(list(parameters.values()), list(parameters), body)


RULES = [Transformation("batch_rows", write=_write)]
