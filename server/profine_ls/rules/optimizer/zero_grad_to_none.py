"""`zero_grad(set_to_none=False)`."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import argument, calls_in, is_constant, self_attribute
from profine_ls.analysis.training import is_conditional
from profine_ls.rules.base import Finding, Fix, Module, Program, Reason, Rule, because


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in module.calls_named("zero_grad"):
        given = argument(call, 0, "set_to_none")
        if given and is_constant(given, False):
            message = "Filling the gradients with zeros costs a pass that dropping them does not."
            fix = _obstacle(program, module) or Fix(replacements={given: "True"})
            yield Finding(module, call, message, fix)


def _obstacle(program: Program, module: Module) -> Reason | None:
    """A layer may begin to sit steps out only after a short trial has ended."""
    if program.any_related(module, _skips_layers):
        return because("idle_layer")
    return None


def _skips_layers(module: Module) -> bool:
    return any(
        isinstance(call.func, ast.Subscript)
        or (self_attribute(call.func) is not None and is_conditional(module, call, forward))
        for forward in module.methods_named("forward")
        for call in calls_in(forward)
    )


RULE = Rule("zero_grad_to_none", find)
