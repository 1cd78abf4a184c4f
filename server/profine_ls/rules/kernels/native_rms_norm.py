"""RMS normalization written out by hand."""

import ast
import math
import statistics
from collections.abc import Iterator
from functools import partial

from profine_ls.rules.base import Finding, Module, Program, Rule
from profine_ls.rules.kernels.formula import Row
from profine_ls.rules.kernels.native import Native, norm_arguments, replacements
from profine_ls.rules.kernels.native_layer_norm import find as find_layer_norms


def find(program: Program, module: Module) -> Iterator[Finding]:
    match = partial(norm_arguments, program, normalize=_normalize, max_inputs=3)
    found = list(replacements(module, Native("rms_norm", "RMSNorm", ("mean",)), match))
    # A layer norm is the RMS norm of a centred row, and its own kernel does both.
    larger = find_layer_norms(program, module) if found else ()
    covered = {node for finding in larger for node in ast.walk(finding.node)}
    return (finding for finding in found if finding.node not in covered)


def _normalize(row: Row, epsilon: float) -> Row:
    size = math.sqrt(statistics.fmean(x * x for x in row) + epsilon)
    return [x / size for x in row]


RULE = Rule("native_rms_norm", find)
