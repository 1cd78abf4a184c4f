"""Reads an in-place update as `target = keep * target + take * source`."""

import ast
from typing import NamedTuple

from profine_ls.analysis.python import syntax

_ONE = ast.Constant(1)


class Update(NamedTuple):
    target: str
    source: str
    keep: ast.expr | None  # None stands for a factor of one.
    take: ast.expr


# This maps each tensor to its coefficient.
_Sum = dict[str, ast.expr]


def read_update(statements: list[ast.stmt], tensors: set[str]) -> Update | None:
    """Read the statements as one update of the loop's `tensors`. All else counts as a scalar."""
    reader = _Reader(tensors)
    if not all(map(reader.run, statements)) or len(reader.values) != 1:
        return None
    ((target, value),) = reader.values.items()
    if len(value) != 2 or target not in value:
        return None
    (source,) = value.keys() - {target}
    return Update(target, source, None if value[target] is _ONE else value[target], value[source])


def foreach_calls(
    torch: str, update: Update, targets: str, sources: str, into: str = ""
) -> list[str]:
    """Write the update of two lists. It works in place, unless `into` names a new list."""
    calls = [
        f"{torch}._foreach_add_({into or targets}, {sources}, alpha={ast.unparse(update.take)})"
    ]
    if update.keep is None:
        return calls
    scaling = f"{into} = {torch}._foreach_mul" if into else f"{torch}._foreach_mul_"
    return [f"{scaling}({targets}, {ast.unparse(update.keep)})", *calls]


class _Reader:
    def __init__(self, tensors: set[str]) -> None:
        self._tensors = tensors
        self.values: dict[str, _Sum] = {}

    def run(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.AugAssign(target=target, op=operator, value=value):
                return self._assign(target, self._sum(ast.BinOp(target, operator, value)))
            case ast.Assign(targets=[ast.Attribute(attr="data") as target], value=value):
                return self._assign(target, self._sum(value))
            case ast.Expr(value=ast.Call() as call):
                subject: ast.expr = call
                while (syntax.method_name(subject) or "").endswith("_"):
                    subject = syntax.receiver(subject) or ast.Constant(None)
                return subject is not call and self._assign(subject, self._sum(call))
        return False

    def _assign(self, target: ast.expr, value: _Sum | None) -> bool:
        name = self._tensor(target)
        if name in self._tensors and value is not None:
            self.values[name] = value
            return True
        return False

    def _tensor(self, node: ast.expr) -> str:
        if syntax.method_name(node) == "detach":
            node = syntax.receiver(node) or node
        name = (syntax.variable(node) or "").replace(".data", "")
        return name if name.removesuffix(".grad") in self._tensors else ""

    def _sum(self, node: ast.expr) -> _Sum | None:
        if name := self._tensor(node):
            return self.values.get(name, {name: _ONE})
        match node:
            case ast.BinOp(left, ast.Add(), right):
                return _added(self._sum(left), self._sum(right))
            case ast.BinOp(left, ast.Sub(), right):
                return _added(self._sum(left), _scaled(self._sum(right), _negated(_ONE)))
            case ast.BinOp(left, ast.Mult(), right) if self._is_scalar(left):
                return _scaled(self._sum(right), left)
            case ast.BinOp(left, ast.Mult(), right) if self._is_scalar(right):
                return _scaled(self._sum(left), right)
            case ast.Call(func=ast.Attribute(value=subject, attr=method)):
                return self._method(node, subject, method)
        return None

    def _method(self, call: ast.Call, subject: ast.expr, method: str) -> _Sum | None:
        alpha = syntax.keyword(call, "alpha") or _ONE
        if any(given.arg != "alpha" for given in call.keywords) or not self._is_scalar(alpha):
            return None
        match method.removesuffix("_"), call.args:
            case "clone" | "detach", []:
                return self._sum(subject)
            case "copy", [other]:
                return self._sum(other)
            case "mul", [factor] if self._is_scalar(factor):
                return _scaled(self._sum(subject), factor)
            case (("add" | "sub") as name, [other]):
                factor = alpha if name == "add" else _negated(alpha)
                return _added(self._sum(subject), _scaled(self._sum(other), factor))
            case "lerp", [other, weight] if self._is_scalar(weight):
                rest = ast.BinOp(_ONE, ast.Sub(), weight)
                return _added(_scaled(self._sum(subject), rest), _scaled(self._sum(other), weight))
        return None

    def _is_scalar(self, node: ast.expr) -> bool:
        has_calls = any(isinstance(inner, ast.Call) for inner in ast.walk(node))
        return not has_calls and syntax.names_in(node).isdisjoint(self._tensors)


def _added(first: _Sum | None, second: _Sum | None) -> _Sum | None:
    if first is None or second is None or first.keys() & second.keys():
        return None
    return first | second


def _scaled(terms: _Sum | None, factor: ast.expr) -> _Sum | None:
    return terms and {name: _times(coefficient, factor) for name, coefficient in terms.items()}


def _times(first: ast.expr, second: ast.expr) -> ast.expr:
    if first is _ONE or second is _ONE:
        return second if first is _ONE else first
    return _negated(first) if syntax.number(second) == -1 else ast.BinOp(first, ast.Mult(), second)


def _negated(node: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.USub(), node)
