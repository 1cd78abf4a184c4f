"""Recognizes the two matrix products of attention, as `@`, `matmul`, `bmm` or `einsum`."""

import ast

from profine_ls.analysis.python.syntax import last_name, method_name, number, string
from profine_ls.rules.base import Module
from profine_ls.rules.lints.formulas.chain import Chain
from profine_ls.rules.lints.formulas.operations import Operation, operation_of

Operands = tuple[ast.expr, ast.expr]

_KEEP_RANK = ("contiguous", "float", "to", "transpose", "type_as")
_MAX_DEPTH = 8


def weights_and_values(module: Module, node: ast.expr) -> Operands | None:
    return _matmul(module, node) or _einsum(module, node, transposed=False)


def queries_and_keys(module: Module, node: ast.expr) -> Operands | None:
    if not (operands := _matmul(module, node)):
        return _einsum(module, node, transposed=True)
    key = _untransposed(module, operands[1])
    return (operands[0], key) if key else None


def is_product(module: Module, node: ast.expr) -> bool:
    return _matmul(module, node) is not None or module.callee(node) == "torch.einsum"


def _matmul(module: Module, node: ast.expr) -> Operands | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return node.left, node.right
    match operation_of(module, node):
        case Operation("matmul" | "bmm", left, ast.Call(args=[right], keywords=[])):
            return left, right
    return None


def _einsum(module: Module, node: ast.expr, transposed: bool) -> Operands | None:
    """Return the operands if batch and heads come first, as the fused function requires."""
    if not isinstance(node, ast.Call) or module.callee(node) != "torch.einsum":
        return None
    equation = (string(node.args[0]) or "").replace(" ", "") if len(node.args) == 3 else ""
    terms = equation.replace("->", ",").split(",")
    if len(terms) != 3 or min(map(len, terms)) < 2 or len({term[:-2] for term in terms}) > 1:
        return None
    (row, inner), second, (out_row, column) = (tuple(term[-2:]) for term in terms)
    expected = (column, inner) if transposed else (inner, column)
    is_matmul = second == expected and row == out_row and len({row, inner, column}) == 3
    return (node.args[1], node.args[2]) if is_matmul else None


def _untransposed(module: Module, node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.Attribute) and node.attr == "mT":
        return node.value
    operation = operation_of(module, node)
    if operation is None:
        return None
    dimensions = [number(given) for given in operation.rest.args]
    if operation.name == "permute":
        rank = len(dimensions)
        return operation.subject if dimensions == [*range(rank - 2), rank - 1, rank - 2] else None
    if operation.name not in ("transpose", "swapaxes"):
        return None
    product = module.parent(node)
    is_batched = isinstance(product, ast.Call) and last_name(product.func) == "bmm"
    known = 3 if is_batched else _rank(Chain(module, node), operation.subject)
    last_two = [{-1, -2}] + ([{known - 1, known - 2}] if known else [])
    return operation.subject if set(dimensions) in last_two else None


def _rank(chain: Chain, node: ast.expr) -> int | None:
    for _ in range(_MAX_DEPTH):
        match node:
            case ast.Call(func=ast.Attribute(value=tensor)) if method_name(node) in _KEEP_RANK:
                node = tensor
            case ast.Call(args=[_, _, *_]) if method_name(node) in ("view", "reshape", "permute"):
                is_counted = not any(isinstance(size, ast.Starred) for size in node.args)
                return len(node.args) if is_counted and not chain.module.callee(node) else None
            case ast.Name():
                match chain.previous_statement(node):
                    case ast.Assign(targets=[ast.Name()], value=value):
                        node = value
                    case _:
                        return None
    return None
