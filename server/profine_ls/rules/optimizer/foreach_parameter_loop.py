"""A Python loop that updates or averages one parameter at a time."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import words_in
from profine_ls.analysis.tensors import is_tensor
from profine_ls.analysis.training import Training
from profine_ls.rules.base import Finding, Fix, Module, Program, Reason, Rule, because
from profine_ls.rules.optimizer.keyed_updates import keyed_fix
from profine_ls.rules.optimizer.linear_update import Update, foreach_calls, read_update
from profine_ls.rules.optimizer.parameter_loops import (
    gives_parameters,
    guarded_body,
    holds_a_generator,
    used_after,
)
from profine_ls.rules.spelling import fresh_name, spell, text_of

_MESSAGE = "This loop launches kernels for each parameter; foreach takes them together."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for loop in module.nodes(ast.For):
        if keyed := keyed_fix(program, module, loop):
            if program.analysis(Training).runs_in_step(module, loop):
                yield Finding(module, loop, _MESSAGE, keyed)
            continue
        sources = _iterated(loop)
        if not sources or loop.orelse or len(loop.body) > 2:
            continue
        body, guard = guarded_body(loop) if len(sources) == 1 else (loop.body, None)
        update = read_update(body, set(sources))
        if update is None or not program.analysis(Training).runs_in_step(module, loop):
            continue
        if all(
            gives_parameters(program, module, node) and not holds_a_generator(program, module, node)
            for node in sources.values()
        ):
            fix = _obstacle(program, module, loop, update) or _fix(module, loop, update, guard)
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


def _obstacle(program: Program, module: Module, loop: ast.For, update: Update) -> Reason | None:
    if is_tensor(program, module, update.take) or (
        update.keep and is_tensor(program, module, update.keep)
    ):
        return because("factor_is_tensor")
    return used_after(module, loop)


def _fix(module: Module, loop: ast.For, update: Update, guard: ast.expr | None) -> Fix:
    torch, sources = spell(module, "torch", loop), _iterated(loop)
    targets, others = (fresh_name(module, name, loop) for name in ("updated", "sources"))
    # Going through .data is what lets the original run with gradients enabled.
    suffix = ".data" if words_in(*loop.body) & {"data", "detach"} else ""

    def listed(tensor: str) -> str:
        name = tensor.removesuffix(".grad")
        source = text_of(module, sources[name])
        condition = f" if {text_of(module, guard)}" if guard else ""
        element = tensor + (suffix if tensor == name else "")
        if element == name and not guard:
            return f"list({source})"
        return f"[{element} for {name} in {source}{condition}]"

    calls = foreach_calls(torch.code, update, targets, others)
    if guard:  # an empty list is an error
        calls = [f"if {targets}:", *(f"    {call}" for call in calls)]
    lines = [f"{targets} = {listed(update.target)}", f"{others} = {listed(update.source)}", *calls]
    return Fix(before={loop: "\n".join(lines)}, removals=(loop,), imports=torch.imports)


RULE = Rule("foreach_parameter_loop", find)
