"""Finds cross-entropy with label smoothing that is written out by hand."""

import ast
import math
import statistics
from collections.abc import Iterator
from itertools import permutations

from profine_ls.analysis.python.syntax import argument, keyword, lines_of, number, self_attribute
from profine_ls.rules.base import Finding, Lint, Module, Program
from profine_ls.rules.lints.formulas.formula import Formula, Inputs, Row, Term, foldings
from profine_ls.rules.lints.formulas.native import ROW, is_fallback, native_call
from profine_ls.rules.lints.formulas.operations import operation_of, runs_with_its_statement
from profine_ls.rules.spelling import text_of

_MESSAGE = "Label smoothing written out by hand passes over the logits several times."
_TARGET, _SMOOTHING = 2, 0.37
_RESHAPES = ("squeeze", "unsqueeze", "view", "detach")
_REDUCTIONS = ("mean", "sum")


def find(program: Program, module: Module) -> Iterator[Finding]:
    def build(_: Module, root: ast.expr, inlined: set[ast.stmt]) -> Formula:
        return _OneSample(program, module, root, inlined)

    for call in module.calls_named("log_softmax"):
        block = module.block_of(module.statement_of(call))
        values = (getattr(statement, "value", None) for statement in reversed(block))
        roots = (
            v for v in values if v and v.lineno > call.lineno and runs_with_its_statement(module, v)
        )
        matches = ((f, _arguments(f)) for root in roots for f in foldings(module, root, build))
        formula, arguments = next((match for match in matches if match[1]), (None, None))
        if formula and arguments and not is_fallback(module, formula.root, "cross_entropy"):
            parts: list[ast.stmt | ast.expr] = [*formula.chain.statements, formula.root]
            lines = frozenset((module.path, line) for part in parts for line in lines_of(part))
            fix = native_call(formula, "cross_entropy", arguments)
            # The text cannot show that the logits have two dimensions.
            yield Finding(module, formula.root, _MESSAGE, fix, lines, needs_proof=True)


def _arguments(formula: Formula) -> list[str] | None:
    assert isinstance(formula, _OneSample)
    if len(formula.inputs) not in (2, 3) or len(formula.reductions) > 1:
        return None
    for logits, target, *named in permutations(formula.inputs):
        given = {logits: ROW, target: [float(_TARGET)], **{key: [_SMOOTHING] for key in named}}
        for smoothing in [_SMOOTHING] if named else formula.fractions:
            losses = [-value for value in _log_softmax(ROW)]
            expected = (1 - smoothing) * losses[_TARGET] + smoothing * statistics.fmean(losses)
            if formula.gives(given, [expected]):
                texts = [text_of(formula.module, formula.inputs[key]) for key in given]
                reduction = min(formula.reductions, default="none")
                options = [] if reduction == "mean" else [f'reduction="{reduction}"']
                return [*texts[:2], *options, f"label_smoothing={texts[2] if named else smoothing}"]
    return None


def _attribute_holding(module: Module, owner: ast.ClassDef | None, variable: str) -> str | None:
    """Return the code of the attribute to which a class assigns this variable and nothing else."""
    if owner is None:
        return None
    for name in filter(None, map(self_attribute, ast.walk(owner))):
        values = module.attribute_values(owner, name)
        if [getattr(value, "id", None) for value in values] == [variable]:
            return f"self.{name}"
    return None


def _log_softmax(row: Row) -> Row:
    total = math.log(sum(map(math.exp, row)))
    return [value - total for value in row]


class _OneSample(Formula):
    """This evaluates a loss for a batch of one sample, whose logits are the row."""

    def __init__(
        self, program: Program, module: Module, root: ast.expr, inlined: set[ast.stmt]
    ) -> None:
        self._program = program
        self.reductions: set[str] = set()  # These reduce over the batch.
        self.fractions: list[float] = []  # These literals may be the smoothing.
        super().__init__(module, root, inlined)

    def _build(self, node: ast.expr) -> Term:
        if 0 < (value := number(node) or 0) < 1:
            self.fractions.append(value)
        match node, self._program.value(self.module, node) if self_attribute(node) else None:
            case _, (where, ast.BinOp(one, ast.Sub(), ast.Name(name))) if number(one) == 1:
                # This is `self.confidence = 1 - smoothing`, beside `self.smoothing = smoothing`.
                if twin := _attribute_holding(where, self.module.class_of(node), name):
                    return lambda inputs: [1 - inputs[twin][0]]
            case ast.Subscript(ast.Attribute(attr="shape"), index), _ if number(index) in (1, -1):
                return lambda _: [float(len(ROW))]
        return super()._build(node)

    def _call(self, call: ast.Call) -> Term | None:
        if (found := operation_of(self.module, call)) is None:
            return super()._call(call)
        name, subject, rest = found
        is_over_classes = number(argument(rest, 0, "dim")) in (1, -1)
        if name == "size" and is_over_classes:
            return lambda _: [float(len(ROW))]
        if name in _RESHAPES:
            return self._build(subject)
        if name == "log_softmax" and is_over_classes:
            row = self._build(subject)
            return lambda inputs: _log_softmax(row(inputs))
        if name == "gather" and is_over_classes and (index := argument(rest, 1, "index")):
            return self._picked(subject, index, 1)
        if (
            name == "nll_loss"
            and len(rest.args) == 1
            and {k.arg for k in rest.keywords} <= {"reduction"}
        ):
            reduction = getattr(keyword(rest, "reduction") or ast.Constant("mean"), "value", None)
            self.reductions |= {str(reduction)} - {"none"}
            return (
                self._picked(subject, rest.args[0], -1)
                if reduction in (*_REDUCTIONS, "none")
                else None
            )
        if name in _REDUCTIONS and (is_over_classes or not (rest.args or rest.keywords)):
            if not is_over_classes:
                self.reductions.add(name)
            row, reduce = self._build(subject), statistics.fmean if name == "mean" else math.fsum
            return lambda inputs: [reduce(row(inputs))]
        return super()._call(call)

    def _picked(self, subject: ast.expr, index: ast.expr, sign: int) -> Term:
        row, position = self._build(subject), self._build(index)

        def pick(inputs: Inputs) -> Row:
            (place,) = position(inputs)
            return [sign * row(inputs)[int(place)]]

        return pick


RULES = [Lint("native_label_smoothing", find)]
