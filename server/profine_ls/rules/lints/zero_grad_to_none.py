"""Finds `zero_grad(set_to_none=False)`, which fills gradients instead of dropping them."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.syntax import argument, calls_in, is_constant, self_attribute
from profine_ls.rules.base import Finding, Fix, Lint, Module, Program, Reason, because


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in module.calls_named("zero_grad"):
        given = argument(call, 0, "set_to_none")
        if given and is_constant(given, False):
            message = "Filling the gradients with zeros costs a pass that dropping them does not."
            fix = _obstacle(program) or Fix(replacements={given: "True"})
            yield Finding(module, call, message, fix)


def _obstacle(program: Program) -> Reason | None:
    """Decline if a layer may be skipped, which may first happen after a short trial has ended."""
    return because("idle_layer") if program.gather(_skipped_layers) else None


def _skipped_layers(module: Module) -> list[ast.Call]:
    return [
        call
        for forward in module.methods_named("forward")
        for call in calls_in(forward)
        if isinstance(call.func, ast.Subscript)
        or (self_attribute(call.func) and conditions_of(module, call, forward))
    ]


RULES = [Lint("zero_grad_to_none", find)]
