"""Takes apart softmax(q @ k.T * scale + mask) @ v, however it is spread over statements."""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from profine_ls.analysis.python.syntax import argument, has_unpacking, last_name, number
from profine_ls.rules.base import Module, Program
from profine_ls.rules.lints.formulas.attention.products import (
    is_product,
    queries_and_keys,
    weights_and_values,
)
from profine_ls.rules.lints.formulas.chain import Chain
from profine_ls.rules.lints.formulas.operations import (
    FUNCTIONAL,
    Operation,
    operation_of,
    runs_with_its_statement,
)


class Factor(NamedTuple):
    value: ast.expr
    divides: bool


class Mask(NamedTuple):
    # This is true where attention is forbidden. Without a fill, it is added instead.
    hidden: ast.expr
    fill: ast.expr | None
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


def parse_attention(program: Program, module: Module, output: ast.expr) -> Attention | None:
    operands = weights_and_values(module, output)
    if operands is None or not runs_with_its_statement(module, output):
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
            elif (operation := operation_of(self._module, node)) and _is_cast(operation):
                node = operation.subject
            elif not self._past_softmax:
                node = self._undo_dropout(node) or self._undo_softmax(node)
            elif is_product(self._module, node):
                operands = queries_and_keys(self._module, node)
                if operands is not None:
                    self._attention.query, self._attention.key = operands
                return operands is not None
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
            case ast.AugAssign(op=ast.Add()) if self._past_softmax:
                return self._undo_mask(_assigned(outer, name) or name)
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
        if self._module.callee(node) == f"{FUNCTIONAL}.dropout":
            dropout = Dropout(None, argument(node, 1, "p"), argument(node, 2, "training"))
        elif self._layer(node.func, "torch.nn.Dropout"):
            dropout = Dropout(layer=node.func)
        else:
            return None
        self._attention.dropouts.append(dropout)
        return node.args[0]

    def _undo_softmax(self, node: ast.expr) -> ast.expr | None:
        subject = dimension = None
        operation = operation_of(self._module, node)
        if operation and operation.name == "softmax":
            subject, dimension = operation.subject, argument(operation.rest, 0, "dim")
        elif isinstance(node, ast.Call) and (layer := self._layer(node.func, "torch.nn.Softmax")):
            subject, dimension = argument(node, 0, "input"), argument(layer, 0, "dim")
        self._past_softmax = number(dimension) == -1
        return subject if self._past_softmax else None

    def _undo_mask(self, node: ast.expr, present_if: ast.expr | None = None) -> ast.expr | None:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            if self._attention.factors:  # They would scale the mask too.
                return None
            self._attention.masks.append(Mask(node.right, None, present_if))
            return node.left
        operation = operation_of(self._module, node)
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
        if isinstance(node.op, ast.Mult) and is_product(self._module, factor):
            scores, factor = factor, scores
        self._attention.factors.append(Factor(factor, isinstance(node.op, ast.Div)))
        return scores

    def _layer(self, node: ast.expr, kind: str) -> ast.Call | None:
        where, made = self._program.value(self._module, node) or (self._module, node)
        # A new Dropout layer does not follow the model's mode.
        is_usable = made is not node or kind.endswith("Softmax")
        if isinstance(made, ast.Call) and where.callee(made) == kind and is_usable:
            return made
        return None


def _assigned(statement: ast.stmt, name: ast.Name) -> ast.expr | None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name.id)], value=value):
            return value
        case ast.AugAssign(target=ast.Name(id=name.id) as target, op=ast.Add(), value=value):
            return ast.BinOp(target, ast.Add(), value)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name.id))) as call):
            return call if last_name(call.func) == "masked_fill_" else None
    return None


def _is_cast(operation: Operation) -> bool:
    """Tell whether it only chooses the softmax's precision, as the fused kernel does itself."""
    given = [*operation.rest.args, *(named.value for named in operation.rest.keywords)]
    if operation.name in ("to", "type"):
        return len(given) == 1 and last_name(given[0]) in ("dtype", "float32", "float")
    return operation.name in ("float", "type_as")
