"""GELU written out by hand."""

import math
from collections.abc import Iterator

from profine_ls.rules.base import Finding, Module, Program, Rule
from profine_ls.rules.kernels.formula import Formula
from profine_ls.rules.kernels.native import Native, activation_input, replacements
from profine_ls.rules.spelling import quoted


def find(program: Program, module: Module) -> Iterator[Finding]:
    return replacements(module, Native("gelu", "GELU", ("tanh", "erf")), _match)


def _match(formula: Formula) -> list[str] | None:
    if x := activation_input(formula, _exact):
        return [x]
    if x := activation_input(formula, _approximate):
        return [x, f"approximate={quoted(formula.module, 'tanh')}"]
    return None


def _exact(x: float) -> float:
    return x / 2 * (1 + math.erf(x / math.sqrt(2)))


def _approximate(x: float) -> float:
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


RULE = Rule("native_gelu", find)
