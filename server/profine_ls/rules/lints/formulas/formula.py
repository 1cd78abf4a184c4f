"""Evaluates a tensor expression on a row of plain numbers, to tell which function it is.

Comparing values recognizes a formula however it is ordered, factored or spelled.
"""

import ast
import math
import operator
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from profine_ls.analysis.python.syntax import argument, is_constant, keyword, number
from profine_ls.rules.base import Module
from profine_ls.rules.lints.formulas.chain import Chain
from profine_ls.rules.lints.formulas.operations import operation_of, runs_with_its_statement

Row = list[float]  # A scalar is a row of one.
Inputs = Mapping[str, Row]
Term = Callable[[Inputs], Row]

_TOLERANCE = 2e-5  # Constants are often rounded. The two GELUs are twenty times further apart.
_MAX_STATEMENTS = 5
_MAX_INPUTS = 4
_SMALL = 2e-3  # A literal below this is an epsilon, and counts as an input.
_CONSTANTS = {f"{library}.pi": math.pi for library in ("math", "numpy", "torch")}
_OPERATORS: dict[object, Callable[..., float]] = {
    **dict.fromkeys((ast.Add, "add"), operator.add),
    **dict.fromkeys((ast.Sub, "sub"), operator.sub),
    **dict.fromkeys((ast.Mult, "mul"), operator.mul),
    **dict.fromkeys((ast.Div, "div"), operator.truediv),
    **dict.fromkeys((ast.Pow, "pow"), math.pow),
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "erf": math.erf,
    "exp": math.exp,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "sqrt": math.sqrt,
    "square": lambda x: x * x,
    "tanh": math.tanh,
}


class Formula:
    """This is an expression, with the `inlined` assignments before it folded in."""

    def __init__(self, module: Module, root: ast.expr, inlined: set[ast.stmt]) -> None:
        self.module, self.root, self.chain = module, root, Chain(module, root)
        self.inputs: dict[str, ast.expr] = {}
        self.foldable: list[ast.stmt] = []
        self._inlined = inlined
        self._term = self._build(root)

    def gives(self, inputs: Inputs, expected: Row) -> bool:
        try:
            actual = self._term(inputs)
        except (ArithmeticError, LookupError, ValueError):
            return False
        gaps = map(operator.sub, actual, expected)
        return len(actual) == len(expected) and all(abs(gap) < _TOLERANCE for gap in gaps)

    def _build(self, node: ast.expr) -> Term:
        value = _CONSTANTS.get(self.module.qualified(node) or "", number(node))
        if value is not None and not 0 < value < _SMALL:
            return lambda _: [value]
        match node:
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return self._elementwise(_OPERATORS[type(node.op)], node.left, node.right)
            case ast.UnaryOp(op=ast.USub()):
                return self._elementwise(operator.neg, node.operand)
            case ast.Call() if term := self._call(node):
                return term
            case ast.Name():
                return self._variable(node)
        return self._input(node, ast.unparse(node))

    def _call(self, call: ast.Call) -> Term | None:
        library, _, name = (self.module.callee(call) or "").rpartition(".")
        if library in ("math", "numpy") and name == "sqrt" and len(call.args) == 1:
            return self._elementwise(math.sqrt, call.args[0])
        if (library, name) == ("torch", "tensor") and _is_scalar(self.module, call):
            return self._build(call.args[0])
        match found := operation_of(self.module, call):
            case (name, subject, ast.Call(args=[], keywords=[])) if name in _FUNCTIONS:
                return self._elementwise(_FUNCTIONS[name], subject)
            case (name, subject, ast.Call(args=[other], keywords=[])) if name in _OPERATORS:
                return self._elementwise(_OPERATORS[name], subject, other)
        if found and (reduce := _reduction(found.name, found.rest)):
            row = self._build(found.subject)
            return lambda inputs: [reduce(row(inputs))]
        return None

    def _variable(self, name: ast.Name) -> Term:
        source = self.chain.previous_statement(name)
        match source:
            case ast.Assign(targets=[ast.Name()], value=value) if source in self._inlined:
                self.chain.take(name, source)
                return self._build(value)
            case ast.Assign(targets=[ast.Name()]):
                self.foldable.append(source)
        return self._input(name, f"{name.id}@{source.lineno if source else 0}")

    def _input(self, node: ast.expr, key: str) -> Term:
        self.inputs.setdefault(key, node)
        return operator.itemgetter(key)

    def _elementwise(self, function: Callable[..., float], *operands: ast.expr) -> Term:
        return partial(_broadcast, function, [self._build(node) for node in operands])


def formulas_around(module: Module, *functions: str) -> Iterator[Formula]:
    """Yield the formulas that may use one of these functions, the largest first."""
    calls = module.calls_named(*functions)
    seen = set()
    for call in sorted(calls, key=lambda call: call.lineno):
        if _is_implementation(module, call):
            continue
        statement = module.statement_of(call)
        block = module.block_of(statement)
        start = block.index(statement)
        for later in reversed(block[start : start + _MAX_STATEMENTS]):
            if later not in seen and not hasattr(later, "body"):
                seen.add(later)
                for root in filter(_may_be_root, ast.walk(later)):
                    assert isinstance(root, ast.expr)
                    if runs_with_its_statement(module, root):
                        yield from foldings(module, root)


def foldings(
    module: Module,
    root: ast.expr,
    build: Callable[[Module, ast.expr, set[ast.stmt]], Formula] = Formula,
) -> Iterator[Formula]:
    inlined: set[ast.stmt] = set()
    while len(inlined) <= _MAX_STATEMENTS:
        formula = build(module, root, set(inlined))
        if len(formula.inputs) <= _MAX_INPUTS:
            yield formula
        if not formula.foldable or len(formula.inputs) > 2 * _MAX_INPUTS:
            return
        inlined.add(max(formula.foldable, key=lambda statement: statement.lineno))


def _is_scalar(module: Module, call: ast.Call) -> bool:
    """Tell whether it is like `torch.tensor(2.0 / torch.pi)`, with no dtype to round it."""

    def is_constant_term(node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return is_constant_term(node.left) and is_constant_term(node.right)
        return number(node) is not None or module.qualified(node) in _CONSTANTS

    is_plain = len(call.args) == 1 and all(given.arg == "device" for given in call.keywords)
    return is_plain and is_constant_term(call.args[0])


def _may_be_root(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(op=ast.Mult() | ast.Div() | ast.Add()):
            return True
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) in ("mul", "div")


def _is_implementation(module: Module, call: ast.Call) -> bool:
    """Tell whether it is in a custom kernel or autograd function, which is meant to be by hand."""
    function, owner = module.function_of(call), module.class_of(call)
    marks = [*(function.decorator_list if function else []), *(owner.bases if owner else [])]
    names = (module.qualified(getattr(mark, "func", mark)) or "" for mark in marks)
    return any(re.search(r"\.jit\b|\.Function$|\.register", name) for name in names)


def _broadcast(function: Callable[..., float], terms: list[Term], inputs: Inputs) -> Row:
    rows = [term(inputs) for term in terms]
    width = max(map(len, rows))
    return list(map(function, *(row * (width // len(row)) for row in rows)))


def _reduction(name: str, rest: ast.Call) -> Callable[[Row], float] | None:
    """Return the function for a reduction over the last dimension with `keepdim=True`."""
    if name not in ("mean", "var", "std"):
        return None
    dimension = argument(rest, 0, "dim") or keyword(rest, "axis")
    keeps = argument(rest, 1 if name == "mean" else 2, "keepdim") or keyword(rest, "keepdims")
    if number(dimension) != -1 or not is_constant(keeps, True):
        return None
    if name == "mean":
        return statistics.fmean
    is_biased = is_constant(argument(rest, 1, "unbiased"), False)
    if not (is_biased or number(keyword(rest, "correction")) == 0):
        return None
    return statistics.pvariance if name == "var" else statistics.pstdev
