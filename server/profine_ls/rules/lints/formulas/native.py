"""Replaces a formula with the torch function that computes it."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from profine_ls.analysis.python.syntax import argument, lines_of, number, variable
from profine_ls.rules.base import Finding, Fix, Module, Program, Reason, because
from profine_ls.rules.lints.formulas.formula import Formula, Row, formulas_around
from profine_ls.rules.lints.formulas.operations import FUNCTIONAL
from profine_ls.rules.spelling import call_text, operand, spell, text_of
from profine_ls.source.statements import words_in

ROW = [-2.7, -1.1, -0.3, 0.4, 1.6, 3.1]

_WEIGHT = [0.5, 1.5, -0.7, 2.0, 1.1, 0.3]
_BIAS = [0.2, -0.4, 0.9, 0.1, -1.3, 0.6]
_EPSILON = 0.37  # It is large, so that its place in the formula shows.
_ROLES = {"x": ROW, "eps": [_EPSILON], "weight": _WEIGHT, "bias": _BIAS}

# This returns the arguments of the native call, if the formula computes that function.
Match = Callable[[Formula], list[str] | None]


@dataclass(frozen=True)
class Native:
    function: str
    name: str
    clues: Sequence[str]  # The formula must call one of these functions.


def replacements(module: Module, native: Native, match: Match) -> Iterator[Finding]:
    covered: set[ast.AST] = set()
    for formula in formulas_around(module, *native.clues):
        arguments = None if formula.root in covered else match(formula)
        if arguments is None or is_fallback(module, formula.root, native.function):
            continue
        statements = formula.chain.statements
        covered.update(node for top in (formula.root, *statements) for node in ast.walk(top))
        lines = {line for node in statements for line in lines_of(node)} | {*lines_of(formula.root)}
        message = f"{native.name} written out by hand runs several kernels; torch's own runs one."
        fix = native_call(formula, native.function, arguments)
        yield Finding(
            module, formula.root, message, fix, frozenset((module.path, n) for n in lines)
        )


def activation_input(formula: Formula, function: Callable[[float], float]) -> str | None:
    if len(formula.inputs) != 1:
        return None
    ((key, node),) = formula.inputs.items()
    matches = _is_repeatable(node) and formula.gives({key: ROW}, list(map(function, ROW)))
    return text_of(formula.module, node) if matches else None


def norm_arguments(
    program: Program, formula: Formula, normalize: Callable[[Row, float], Row], max_inputs: int
) -> list[str] | None:
    roles = list(_ROLES)[: len(formula.inputs)]
    if not 2 <= len(formula.inputs) <= max_inputs:
        return None
    expected = normalize(ROW, _EPSILON)
    if "weight" in roles:
        expected = [value * weight for value, weight in zip(expected, _WEIGHT, strict=True)]
    if "bias" in roles:
        expected = [value + bias for value, bias in zip(expected, _BIAS, strict=True)]
    for keys in permutations(formula.inputs):
        if formula.gives({k: _ROLES[role] for k, role in zip(keys, roles, strict=True)}, expected):
            module = formula.module
            x, epsilon, *affine = (formula.inputs[key] for key in keys)
            is_plain = _is_repeatable(x) and _is_number(program, module, epsilon)
            if is_plain and all(_is_vector(program, module, node) for node in affine):
                given = [text_of(module, x), f"{operand(module, x)}.shape[-1:]"]
                given += [text_of(module, node) for node in affine]
                return [*given, f"eps={text_of(module, epsilon)}"]
    return None


def native_call(formula: Formula, function: str, arguments: list[str]) -> Fix | Reason:
    module, chain = formula.module, formula.chain
    if use := chain.outside_use():
        return because("used_elsewhere", name=use.id, line=use.lineno)
    for node in formula.inputs.values():
        if chain.is_changed_later(node):
            return because("changes_in_between", expression=text_of(module, node))
    functional = spell(module, FUNCTIONAL, formula.root)
    call = call_text(module, formula.root, f"{functional.code}.{function}", arguments)
    removals = tuple(dict.fromkeys(chain.statements))
    return Fix(replacements={formula.root: call}, removals=removals, imports=functional.imports)


def is_fallback(module: Module, node: ast.expr, function: str) -> bool:
    """Tell whether the author knows the native function, and keeps this code as a fallback."""
    for scope in module.ancestors(node):
        if isinstance(scope, ast.If | ast.Try):
            strings = (inner.value for inner in ast.walk(scope) if isinstance(inner, ast.Constant))
            if function in words_in(scope) or function in strings:
                return True
    return False


def _is_repeatable(node: ast.expr) -> bool:
    """Tell whether the input is the same each time that the formula evaluates it."""
    return not any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(node))


def _is_number(program: Program, module: Module, node: ast.expr) -> bool:
    values = program.values(module, node) or []
    is_made = any(isinstance(value, ast.Call) for _, value in values)
    return number(node) is not None or (variable(node) is not None and not is_made)


def _is_vector(program: Program, module: Module, node: ast.expr) -> bool:
    """Tell whether it is a parameter with one value a feature, as native norms cannot broadcast."""
    found = program.value(module, node)
    if not found or not isinstance(found.node, ast.Call):
        return False
    is_parameter = (found.module.callee(found.node) or "").endswith(".Parameter")
    match argument(found.node, 0, "data"):
        case ast.Call(args=[size]) as fill if is_parameter:
            is_filled = found.module.callee(fill) in ("torch.ones", "torch.zeros", "torch.empty")
            is_size = variable(size) is not None or (number(size) or 0) > 1
            return is_filled and is_size
    return False
