"""Finds calls of nn.MultiheadAttention that compute weights which nobody reads."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.origins import origins
from profine_ls.analysis.python.syntax import has_unpacking, is_constant, keyword, number, variable
from profine_ls.rules.base import (
    Finding,
    Fix,
    Lint,
    Module,
    Program,
    Reason,
    because,
    with_keywords,
)
from profine_ls.rules.lints.formulas.operations import differentiates_twice

_BEFORE_NEED_WEIGHTS = 4  # These are query, key, value and key_padding_mask.


def find(program: Program, module: Module) -> Iterator[Finding]:
    if not module.uses("MultiheadAttention"):
        return
    for call in module.nodes(ast.Call):
        if not _drops_second_result(module, call) or variable(call.func) is None:
            continue
        asked = keyword(call, "need_weights")
        is_hidden = has_unpacking(call) or len(call.args) > _BEFORE_NEED_WEIGHTS
        if is_hidden or not (asked is None or is_constant(asked, True)):
            continue
        makers = {where.callee(made) for where, made in origins(program, module, call.func)}
        if makers == {"torch.nn.MultiheadAttention"}:
            message = (
                "The attention weights are computed but not used, which rules out fused kernels."
            )
            # Any other file may hook the layer, and read the weights there.
            yield Finding(module, call, message, _fix(program, call), needs_proof=True)


def _drops_second_result(module: Module, call: ast.Call) -> bool:
    match module.parent(call):
        case ast.Subscript(value=value, slice=index):
            return value is call and number(index) == 0
        case ast.Assign(targets=[ast.Tuple(elts=[_, ast.Name() as weights])]):
            return not module.reads(weights)
    return False


def _fix(program: Program, call: ast.Call) -> Fix | Reason:
    if differentiates_twice(program):
        return because("second_derivative")
    if program.uses("register_forward_hook"):
        return because("hook_may_read")
    return with_keywords(call, need_weights="False")


RULES = [Lint("unused_attention_weights", find)]
