"""Builds the mask argument of scaled_dot_product_attention, in which true keeps a position."""

import ast
from typing import Literal

from profine_ls.analysis.python import syntax
from profine_ls.rules.base import Module, Program
from profine_ls.rules.lints.formulas.attention.parse import Attention, Mask
from profine_ls.rules.spelling import operand, text_of

Triangle = Literal["visible", "future"]  # This says where a square matrix is non-zero.

_MAX_DEPTH = 12
_OPPOSITE: dict[Triangle | None, Triangle | None] = {"visible": "future", "future": "visible"}
_CASTS = {"bool", "byte", "contiguous", "cuda", "float", "to"}
_INFINITIES = ("math.inf", "torch.inf", "numpy.inf")
# Below this, exp() gives zero in every floating-point type.
_HIDING_FILL = -1e4


def fill_kind(module: Module, fill: ast.expr) -> Literal["infinite", "finite"] | None:
    """Classify a mask's fill value, or return None if it may not hide a position completely."""
    text = ast.unparse(fill).lower()
    if text in ("float('-inf')", "-float('inf')", "float('-infinity')"):
        return "infinite"
    match fill:
        case ast.UnaryOp(ast.USub(), size) if module.qualified(size) in _INFINITIES:
            return "infinite"
    if isinstance(fill, ast.Attribute) and fill.attr == "min":
        return "finite" if module.callee(fill.value) == "torch.finfo" else None
    return "finite" if (syntax.number(fill) or 0) <= _HIDING_FILL else None


def is_causal(program: Program, module: Module, mask: Mask) -> bool:
    is_plain = mask.fill is not None and mask.present_if is None
    return is_plain and _triangle(program, module, mask.hidden, 0) == "future"


def is_self_attention(module: Module, attention: Attention) -> bool:
    """Tell whether queries and keys have one length, which they do not with a cache."""
    function = module.function_of(attention.output)
    if function is None:
        return False
    sources = [_sources(module, function, node) for node in (attention.query, attention.key)]
    return sources[0] is not None and sources[0] == sources[1] and len(sources[0]) == 1


def mask_argument(module: Module, mask: Mask, query: ast.expr) -> str:
    match mask.hidden:
        case added if mask.fill is None:
            # The cast also keeps a boolean tensor from being read as positions to keep.
            kept = f"{operand(module, added)}.to({operand(module, query)}.dtype)"
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as relation], comparators=[right]):
            opposite = "!=" if isinstance(relation, ast.Eq) else "=="
            kept = f"{operand(module, left)} {opposite} {operand(module, right)}"
        case ast.UnaryOp(op=ast.Invert(), operand=inner):
            kept = text_of(module, inner)
        case _:
            kept = f"~{operand(module, mask.hidden)}"
    if mask.present_if is None:
        return kept
    test = mask.present_if
    condition = text_of(module, test) if isinstance(test, ast.Compare) else operand(module, test)
    return f"{kept} if {condition} else None"


def _triangle(program: Program, module: Module, node: ast.expr, depth: int) -> Triangle | None:
    def inner(child: ast.expr, where: Module = module) -> Triangle | None:
        return _triangle(program, where, child, depth + 1) if depth < _MAX_DEPTH else None

    match node:
        case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]) if syntax.number(
            right
        ) in (0, 1):
            return inner(left) if syntax.number(right) else _OPPOSITE.get(inner(left))
        case ast.UnaryOp(op=ast.Invert()):
            return _OPPOSITE.get(inner(node.operand))
        case ast.Subscript():
            return inner(node.value) if _is_top_left_square(node.slice) else None
        case ast.Call() if syntax.last_name(node.func) in ("tril", "triu"):
            return _triangle_of_ones(module, node)
        case ast.Call(func=ast.Attribute(value=matrix)):
            return inner(matrix) if _keeps_the_matrix(node) else None
    found = program.value(module, node)
    if found is None or syntax.variable(node) in module.fact(_edited_in_place):
        return None
    return inner(found.node, found.module)


def _triangle_of_ones(module: Module, call: ast.Call) -> Triangle | None:
    if module.callee(call):
        matrix, diagonal = syntax.argument(call, 0, "input"), syntax.argument(call, 1, "diagonal")
    else:
        matrix, diagonal = syntax.receiver(call), syntax.argument(call, 0, "diagonal")
    if matrix is None or module.callee(matrix) != "torch.ones":
        return None
    offset = 0 if diagonal is None else syntax.number(diagonal)
    if syntax.last_name(call.func) == "tril":
        return "visible" if offset == 0 else None
    return "future" if offset == 1 else None


def _keeps_the_matrix(call: ast.Call) -> bool:
    if syntax.method_name(call) == "unsqueeze":
        return [syntax.number(given) for given in call.args] == [0]
    if syntax.method_name(call) in ("view", "reshape") and len(call.args) >= 2:
        return all(syntax.number(size) == 1 for size in call.args[:-2]) and syntax.same(
            *call.args[-2:]
        )
    return syntax.method_name(call) in _CASTS


def _is_top_left_square(index: ast.expr) -> bool:
    *leading, rows, columns = index.elts if isinstance(index, ast.Tuple) else [index, index, index]
    whole = all(ast.unparse(part) in (":", "...", "None") for part in leading)
    is_prefix = isinstance(rows, ast.Slice) and rows.lower is None and rows.step is None
    return isinstance(index, ast.Tuple) and whole and is_prefix and syntax.same(rows, columns)


def _edited_in_place(module: Module) -> set[str | None]:
    stores = (s.value for s in module.nodes(ast.Subscript) if isinstance(s.ctx, ast.Store))
    changes = (a.value for a in module.nodes(ast.Attribute) if a.attr.endswith("_"))
    return {syntax.variable(target) for targets in (stores, changes) for target in targets}


def _sources(module: Module, function: ast.AST, node: ast.expr) -> set[str] | None:
    """Return the parameters that a value comes from, or None if its length may change."""
    parameters: set[str] = set()
    seen = {"self"}
    pending = [node]
    for expression in pending:
        if any(map(_may_change_length, ast.walk(expression))):
            return None
        for name in syntax.names_in(expression) - seen:
            seen.add(name)
            for binding in module.bindings(name, node):
                statement = module.statement_of(binding.node)
                is_earlier = (
                    module.function_of(statement) is function and statement.lineno < node.lineno
                )
                if isinstance(binding.node, ast.arg):
                    parameters.add(name)
                elif isinstance(statement, ast.Assign) and is_earlier:
                    pending.append(statement.value)
    return parameters


def _may_change_length(node: ast.AST) -> bool:
    """Tell whether the node joins, slices or updates something, as a cache of keys does."""
    called = syntax.last_name(node.func) if isinstance(node, ast.Call) else ""
    return isinstance(node, ast.Slice) or called in ("cat", "concat", "update")
