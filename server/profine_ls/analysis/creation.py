"""Finds where a script creates its models, from the facts of a run."""

import ast

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.origins import RETURN_SELF
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import method_name, variable
from profine_ls.probe.wire.facts import ModelFacts


def creation_of(facts: StepFacts, model: ModelFacts) -> Located[ast.Call] | None:
    """Return the call of a model's constructor, or of its factory, so an edit suits any class."""
    found = None
    for module, call in reversed(facts.building_calls(model)):
        value = _with_moves(module, call)
        holder = module.parent(value)
        targets = holder.targets if isinstance(holder, ast.Assign) else []
        target = targets[0] if len(targets) == 1 and variable(targets[0]) else None
        if found and targets and target is None:  # The model is one of several results.
            break
        found = Located(module, call)
        if not (isinstance(holder, ast.Return | ast.Lambda) or _is_returned(module, target)):
            break
    return found


def _with_moves(module: Module, call: ast.expr) -> ast.expr:
    """Extend the expression over calls that return the model itself, such as `.to(device)`."""
    outer = module.parent(module.parent(call) or call)
    if isinstance(outer, ast.Call) and method_name(outer) in RETURN_SELF:
        return _with_moves(module, outer) if module.parent(call) is outer.func else call
    return call


def _is_returned(module: Module, target: ast.expr | None) -> bool:
    reads = module.reads(target) if isinstance(target, ast.Name) else []
    return any(isinstance(module.parent(_with_moves(module, read)), ast.Return) for read in reads)
