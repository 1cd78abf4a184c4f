"""Takes apart softmax(q @ k.T * scale + mask) @ v, however it is spread over statements."""

import ast
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from profine_ls.reading.module import Comprehension, Module
from profine_ls.reading.program import Program
from profine_ls.reading.syntax import argument, has_unpacking, keyword, last_name, number
from profine_ls.rules.attention.chain import Chain

_FUNCTIONAL = "torch.nn.functional"


class Factor(NamedTuple):
    value: ast.expr
    divides: bool


class Mask(NamedTuple):
    hidden: ast.expr  # true where attention is forbidden
    fill: ast.expr
    present_if: ast.expr | None = None


class Dropout(NamedTuple):
    layer: ast.expr | None = None
    probability: ast.expr | None = None
    training: ast.expr | None = None


@dataclass
class Attention:
    chain: Chain
    output: ast.expr
    value: ast.expr
    query: ast.expr = field(init=False)
    key: ast.expr = field(init=False)
    factors: list[Factor] = field(default_factory=list)
    masks: list[Mask] = field(default_factory=list)
    dropouts: list[Dropout] = field(default_factory=list)


class _Operation(NamedTuple):
    """A call in either spelling, `torch.f(x, ...)` or `x.f(...)`, with `x` taken out."""

    name: str
    subject: ast.expr
    rest: ast.Call


def parse_attention(program: Program, module: Module, output: ast.expr) -> Attention | None:
    operands = _matmul_operands(module, output)
    if operands is None or not _runs_with_its_statement(module, output):
        return None
    attention = Attention(Chain(module, output), output, value=operands[1])
    return attention if _Parser(program, module, attention).parse(operands[0]) else None


class _Parser:
    def __init__(self, program: Program, module: Module, attention: Attention) -> None:
        self._program, self._module, self._attention = program, module, attention
        self._past_softmax = False

    def parse(self, weights: ast.expr) -> bool:
        node: ast.expr | None = weights
        while node is not None:
            if isinstance(node, ast.Name):
                node = self._definition(node)
            elif not self._past_softmax:
                node = self._undo_dropout(node) or self._undo_softmax(node)
            elif operands := _matmul_operands(self._module, node):
                key = _untransposed(self._module, operands[1])
                if key is not None:
                    self._attention.query, self._attention.key = operands[0], key
                return key is not None
            else:
                node = self._undo_mask(node) or self._undo_scale(node)
        return False

    def _definition(self, name: ast.Name) -> ast.expr | None:
        outer = self._attention.chain.previous_statement(name)
        if outer is None:
            return None
        self._attention.chain.take(name, outer)
        match outer:
            case ast.If(body=[statement], orelse=[]) if self._past_softmax:
                masked = self._undo_mask(_assigned(statement, name) or name, outer.test)
                return masked if isinstance(masked, ast.Name) and masked.id == name.id else None
            case ast.AugAssign(target=ast.Name() as target, op=ast.Mult() | ast.Div()):
                if self._past_softmax:
                    self._attention.factors.append(
                        Factor(outer.value, isinstance(outer.op, ast.Div))
                    )
                    return target
                return None
        return _assigned(outer, name)

    def _undo_dropout(self, node: ast.expr) -> ast.expr | None:
        if not isinstance(node, ast.Call) or not node.args or has_unpacking(node):
            return None
        if self._module.callee(node) == f"{_FUNCTIONAL}.dropout":
            dropout = Dropout(None, argument(node, 1, "p"), argument(node, 2, "training"))
        elif self._layer(node.func, "torch.nn.Dropout"):
            dropout = Dropout(layer=node.func)
        else:
            return None
        self._attention.dropouts.append(dropout)
        return node.args[0]

    def _undo_softmax(self, node: ast.expr) -> ast.expr | None:
        subject = dimension = None
        operation = _operation(self._module, node)
        if operation and operation.name == "softmax" and not keyword(operation.rest, "dtype"):
            subject, dimension = operation.subject, argument(operation.rest, 0, "dim")
        elif isinstance(node, ast.Call) and (layer := self._layer(node.func, "torch.nn.Softmax")):
            subject, dimension = argument(node, 0, "input"), argument(layer, 0, "dim")
        self._past_softmax = number(dimension) == -1
        return subject if self._past_softmax else None

    def _undo_mask(self, node: ast.expr, present_if: ast.expr | None = None) -> ast.expr | None:
        operation = _operation(self._module, node)
        if operation is None or operation.name not in ("masked_fill", "masked_fill_"):
            return None
        hidden, fill = argument(operation.rest, 0, "mask"), argument(operation.rest, 1, "value")
        if hidden is None or fill is None:
            return None
        self._attention.masks.append(Mask(hidden, fill, present_if))
        return operation.subject

    def _undo_scale(self, node: ast.expr) -> ast.expr | None:
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div)):
            return None
        scores, factor = node.left, node.right
        if isinstance(node.op, ast.Mult) and _matmul_operands(self._module, factor):
            scores, factor = factor, scores
        self._attention.factors.append(Factor(factor, isinstance(node.op, ast.Div)))
        return scores

    def _layer(self, node: ast.expr, kind: str) -> ast.Call | None:
        found = self._program.value(self._module, node)
        if found and isinstance(found.node, ast.Call) and found.module.callee(found.node) == kind:
            return found.node
        return None


def _assigned(statement: ast.stmt, name: ast.Name) -> ast.expr | None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name.id)], value=value):
            return value
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name.id))) as call):
            return call if last_name(call.func) == "masked_fill_" else None
    return None


def _operation(module: Module, node: ast.expr) -> _Operation | None:
    if not isinstance(node, ast.Call) or has_unpacking(node):
        return None
    library, _, name = (module.callee(node) or "").rpartition(".")
    if library in ("torch", _FUNCTIONAL) and node.args:
        return _Operation(name, node.args[0], ast.Call(node.func, node.args[1:], node.keywords))
    if not name and isinstance(node.func, ast.Attribute):
        return _Operation(node.func.attr, node.func.value, node)
    return None


def _matmul_operands(module: Module, node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return node.left, node.right
    match _operation(module, node):
        case _Operation("matmul" | "bmm", left, ast.Call(args=[right], keywords=[])):
            return left, right
    return None


def _untransposed(module: Module, node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.Attribute) and node.attr == "mT":
        return node.value
    operation = _operation(module, node)
    if operation is None or operation.name not in ("transpose", "swapaxes"):
        return None
    dimensions = {number(given) for given in operation.rest.args}
    product = module.parent(node)
    is_three_dimensional = isinstance(product, ast.Call) and last_name(product.func) == "bmm"
    is_last_two = dimensions == {-1, -2} or (is_three_dimensional and dimensions == {1, 2})
    return operation.subject if is_last_two else None


def _runs_with_its_statement(module: Module, node: ast.expr) -> bool:
    statement = module.statement_of(node)
    inner = takewhile(lambda ancestor: ancestor is not statement, module.ancestors(node))
    is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
    return is_simple and not any(isinstance(a, ast.Lambda | Comprehension) for a in inner)
