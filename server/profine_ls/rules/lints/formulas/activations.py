"""Finds GELU and SiLU, or Swish, written out by hand."""

import math
from collections.abc import Iterator

from profine_ls.rules.base import Finding, Lint, Module, Program
from profine_ls.rules.lints.formulas.formula import Formula
from profine_ls.rules.lints.formulas.native import Native, activation_input, replacements
from profine_ls.rules.spelling import quoted


def find_gelu(program: Program, module: Module) -> Iterator[Finding]:
    return replacements(module, Native("gelu", "GELU", ("tanh", "erf")), _match_gelu)


def find_silu(program: Program, module: Module) -> Iterator[Finding]:
    return replacements(module, Native("silu", "SiLU", ("sigmoid", "exp")), _match_silu)


def _match_silu(formula: Formula) -> list[str] | None:
    x = activation_input(formula, lambda x: x / (1 + math.exp(-x)))
    return [x] if x else None


def _match_gelu(formula: Formula) -> list[str] | None:
    if x := activation_input(formula, _exact):
        return [x]
    if x := activation_input(formula, _approximate):
        return [x, f"approximate={quoted(formula.module, 'tanh')}"]
    return None


def _exact(x: float) -> float:
    return x / 2 * (1 + math.erf(x / math.sqrt(2)))


def _approximate(x: float) -> float:
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


RULES = [Lint("native_gelu", find_gelu), Lint("native_silu", find_silu)]
