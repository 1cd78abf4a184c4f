"""Finds layer normalization and RMS normalization written out by hand."""

import ast
import math
import statistics
from collections.abc import Iterator
from functools import partial

from profine_ls.rules.base import Finding, Lint, Module, Program
from profine_ls.rules.lints.formulas.formula import Formula, Row, formulas_around
from profine_ls.rules.lints.formulas.native import Native, norm_arguments, replacements


def find_layer_norm(program: Program, module: Module) -> Iterator[Finding]:
    match = partial(norm_arguments, program, normalize=_layer_norm, max_inputs=4)
    return replacements(module, Native("layer_norm", "LayerNorm", ("mean",)), match)


def find_rms_norm(program: Program, module: Module) -> Iterator[Finding]:
    def match(formula: Formula) -> list[str] | None:
        # A layer norm is the RMS norm of a centred row, and its own kernel does both.
        arguments = norm_arguments(program, formula, _rms_norm, max_inputs=3)
        larger = formulas_around(module, "mean") if arguments else ()
        around = (other for other in larger if formula.root in ast.walk(other.root))
        is_part = any(norm_arguments(program, other, _layer_norm, 4) for other in around)
        return None if is_part else arguments

    return replacements(module, Native("rms_norm", "RMSNorm", ("mean",)), match)


def _layer_norm(row: Row, epsilon: float) -> Row:
    mean = statistics.fmean(row)
    return _rms_norm([x - mean for x in row], epsilon)


def _rms_norm(row: Row, epsilon: float) -> Row:
    size = math.sqrt(statistics.fmean(x * x for x in row) + epsilon)
    return [x / size for x in row]


RULES = [Lint("native_layer_norm", find_layer_norm), Lint("native_rms_norm", find_rms_norm)]
