"""SiLU, or Swish, written out by hand."""

import math
from collections.abc import Iterator

from profine_ls.rules.base import Finding, Module, Program, Rule
from profine_ls.rules.kernels.formula import Formula
from profine_ls.rules.kernels.native import Native, activation_input, replacements


def find(program: Program, module: Module) -> Iterator[Finding]:
    return replacements(module, Native("silu", "SiLU", ("sigmoid", "exp")), _match)


def _match(formula: Formula) -> list[str] | None:
    x = activation_input(formula, lambda x: x / (1 + math.exp(-x)))
    return [x] if x else None


RULE = Rule("native_silu", find)
