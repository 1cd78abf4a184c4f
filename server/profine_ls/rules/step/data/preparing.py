"""Holds the checks for the rules that prepare samples before the training."""

import ast
import re

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import Loader
from profine_ls.analysis.python.loops import enclosing_loops
from profine_ls.analysis.python.syntax import calls_in, method_name
from profine_ls.rules.base import Module, Reason, because
from profine_ls.rules.switches.loading.worker_safety import dataset_may_change, dataset_obstacle

_DRAWS = re.compile(r"(^|\.)(rand\w*|Random\w*|shuffle|choice|integers|uniform|normal)(\.|$)")
# Every run of the script pays these, a short one for debugging too.
_MAX_SETUP_S, _MAX_BYTES = 30, 1 << 30


def may_draw(module: Module, *code: ast.AST) -> bool:
    """Tell whether the code may draw random numbers, which the few profiled samples can miss."""
    names = (module.callee(call) or method_name(call) or "" for call in calls_in(*code))
    return any(map(_DRAWS.search, names))


def why_not_prepared(facts: StepFacts, loader: Loader, seconds: float, size: int) -> Reason | None:
    if seconds > _MAX_SETUP_S or size > _MAX_BYTES:
        return because("too_much_to_prepare", seconds=seconds, megabytes=size / 1e6)
    if enclosing_loops(loader.module, loader.call) or dataset_may_change(facts, loader):
        return because("dataset_may_change")
    return because("dataset_has_state") if dataset_obstacle(facts, loader) else None
