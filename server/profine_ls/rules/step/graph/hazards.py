"""Finds what a CUDA graph cannot capture, or would capture once and never do again."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import calls_in, keyword, method_name, receiver, variable
from profine_ls.probe.wire.facts import EventKind
from profine_ls.records.reasons import Reason, because
from profine_ls.rules.base import Module
from profine_ls.source.statements import words_in

_OBSERVED: tuple[EventKind, ...] = ("read", "data_shape", "varying_number", "batch")
_FROM_THE_HOST = "tensor as_tensor from_numpy Tensor FloatTensor LongTensor".split()
_FACTORIES = "arange empty eye full linspace ones rand randint randn randperm zeros".split()
_HOST_STATE = ("random.", "numpy.random.", "time.", "logging.", "wandb.")


@dataclass
class Unsuitable(Exception):
    reason: Reason  # This says why the step cannot be captured.


class Hazard(NamedTuple):
    module: Module
    node: ast.AST
    code: str  # This is the code of its reason.

    @property
    def reason(self) -> Reason:
        return because(self.code, place=f"{self.module.path}:{getattr(self.node, 'lineno', 1)}")


def hazards_in(facts: StepFacts, module: Module, statement: ast.stmt) -> Iterator[Hazard]:
    """Yield what keeps the statement from being captured.

    If a branch that is first taken later fails its capture, the helper runs it as it is.
    """
    for event in facts.under(statement, *_OBSERVED):
        yield Hazard(*event.site, f"capture_{event.kind}")
    called = facts.functions_under(statement)
    graph = facts.program.analysis(CallGraph)
    for where, top in (Located(module, statement), *called):
        for call in calls_in(top) if where.uses("lru_cache") else ():
            # A graph would go on reading a tensor that the cache has dropped.
            target = graph.target(where, call)
            if target and {"lru_cache", "inference_mode"} <= words_in(*target.node.decorator_list):
                yield Hazard(where, call, "capture_cached")
    for where, top in (Located(module, statement), *called):
        for node in (node for node in ast.walk(top) if isinstance(node, ast.expr | ast.stmt)):
            # The step's own branches may run later, or with other flags.
            may_run = top is statement or not facts.never_ran(where, where.statement_of(node))
            if may_run and (what := _python_hazard(where, node, top)):
                yield Hazard(where, node, what)


def _python_hazard(module: Module, node: ast.AST, code: ast.AST) -> str | None:
    """Return the code of a hazard that leaves no mark on torch's operators."""
    match node:
        case ast.Global() | ast.Nonlocal():
            return "capture_side_effect"
        case ast.Attribute(ctx=ast.Store()) if isinstance(code, Function):
            return None if code.name == "__init__" else "capture_side_effect"
        case ast.Subscript(ctx=ast.Store()) if _outlives(module, node.value, code):
            return "capture_side_effect"
        case ast.Call():
            callee, name = module.callee(node) or "", method_name(node) or variable(node.func)
            if callee in (f"torch.{name}" for name in _FROM_THE_HOST):
                return None if _is_host_constant(module, node) else "capture_host_copy"
            is_placed = keyword(node, "device") or any(given.arg is None for given in node.keywords)
            if callee in (f"torch.{name}" for name in _FACTORIES) and not is_placed:
                return "capture_host_tensor"
            is_kept = name in ("append", "extend") and _outlives(module, receiver(node), code)
            if name == "print" or is_kept or callee.startswith(_HOST_STATE):
                return "capture_side_effect"
    return None


def _is_host_constant(module: Module, call: ast.Call) -> bool:
    """Tell whether it is like `torch.tensor(2 / math.pi)`, which a kernel takes as a number."""
    if len(call.args) != 1 or call.keywords or module.callee(call) != "torch.tensor":
        return False
    users = (getattr(a, "attr", None) for a in module.ancestors(call))
    return _is_number(module, call.args[0]) and {"to", "cuda", "type_as"}.isdisjoint(users)


def _is_number(module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_number(module, node.left) and _is_number(module, node.right)
    is_named = (module.qualified(node) or "").endswith((".pi", ".e"))
    return is_named or isinstance(node, ast.Constant)


def _outlives(module: Module, container: ast.expr | None, code: ast.AST) -> bool:
    """Tell whether the container may be older than this run of the code."""
    while isinstance(container, ast.Subscript):
        container = container.value
    if not isinstance(container, ast.Name):
        return isinstance(container, ast.Attribute)
    made = (binding.node for binding in module.bindings(container.id, container))
    return isinstance(code, Function) and not any(module.is_within(node, code) for node in made)
