"""Layer normalization written out by hand."""

import math
import statistics
from collections.abc import Iterator
from functools import partial

from profine_ls.rules.base import Finding, Module, Program, Rule
from profine_ls.rules.kernels.formula import Row
from profine_ls.rules.kernels.native import Native, norm_arguments, replacements


def find(program: Program, module: Module) -> Iterator[Finding]:
    match = partial(norm_arguments, program, normalize=_normalize, max_inputs=4)
    return replacements(module, Native("layer_norm", "LayerNorm", ("mean",)), match)


def _normalize(row: Row, epsilon: float) -> Row:
    mean = statistics.fmean(row)
    spread = math.sqrt(statistics.fmean((x - mean) ** 2 for x in row) + epsilon)
    return [(x - mean) / spread for x in row]


RULE = Rule("native_layer_norm", find)
