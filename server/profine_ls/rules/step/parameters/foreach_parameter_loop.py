"""Finds a Python loop that updates or averages one parameter at a time."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import attributes_in
from profine_ls.rules.base import Finding, Fix, Module, Rule
from profine_ls.rules.spelling import fresh_name, spell, text_of
from profine_ls.rules.step.parameters.keyed_updates import keyed_fix
from profine_ls.rules.step.parameters.linear_update import Update, foreach_calls, read_update
from profine_ls.rules.step.parameters.parameter_loops import (
    guarded_body,
    holds_a_generator,
    used_after,
)

_MESSAGE = "This loop launches kernels for each parameter; foreach takes them together."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loop in (loop for loop in module.nodes(ast.For) if facts.ran(module, loop)):
        if keyed := keyed_fix(facts.program, module, loop):
            yield Finding(module, loop, _MESSAGE, keyed)
            continue
        sources = _iterated(loop)
        if not sources or loop.orelse or len(loop.body) > 2 or not facts.under(loop, "parameter"):
            continue
        body, guard = guarded_body(loop) if len(sources) == 1 else (loop.body, None)
        is_used_up = any(holds_a_generator(facts.program, module, n) for n in sources.values())
        if (update := read_update(body, set(sources))) and not is_used_up:
            fix = used_after(module, loop) or _fix(module, loop, update, guard)
            yield Finding(module, loop, _MESSAGE, fix)


def _iterated(loop: ast.For) -> dict[str, ast.expr]:
    match loop.target, loop.iter:
        case ast.Name(id=name), source:
            return {name: source}
        case (
            ast.Tuple(elts=[ast.Name(id=first), ast.Name(id=second)]),
            ast.Call(func=ast.Name(id="zip"), args=[one, other]),
        ):
            return {first: one, second: other}
    return {}


def _fix(module: Module, loop: ast.For, update: Update, guard: ast.expr | None) -> Fix:
    torch, sources = spell(module, "torch", loop), _iterated(loop)
    targets, others = (fresh_name(module, name, loop) for name in ("updated", "sources"))
    # Going through .data is what lets the original run with gradients enabled.
    suffix = ".data" if attributes_in(*loop.body) & {"data", "detach"} else ""

    def listed(tensor: str) -> str:
        name = tensor.removesuffix(".grad")
        source = text_of(module, sources[name])
        condition = f" if {text_of(module, guard)}" if guard else ""
        element = tensor + (suffix if tensor == name else "")
        if element == name and not guard:
            return f"list({source})"
        return f"[{element} for {name} in {source}{condition}]"

    calls = foreach_calls(torch.code, update, targets, others)
    if guard:  # The foreach functions reject an empty list.
        calls = [f"if {targets}:", *(f"    {call}" for call in calls)]
    lines = [f"{targets} = {listed(update.target)}", f"{others} = {listed(update.source)}", *calls]
    return Fix(before={loop: "\n".join(lines)}, removals=(loop,), imports=torch.imports)


RULES = [Rule("foreach_parameter_loop", find)]
