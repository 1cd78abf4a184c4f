"""A stack of layers that keeps all its activations for the backward pass."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import training_arguments
from profine_ls.analysis.models import calls_among, forward_around, parts_of
from profine_ls.analysis.origins import called_name
from profine_ls.analysis.python.syntax import calls_in, keyword, self_attribute, variable
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Program,
    Reason,
    Rule,
    because,
    with_keywords,
)
from profine_ls.rules.spelling import call_text, quoted, spell_member, text_of

_MESSAGE = "Every layer keeps its activations; checkpointing would compute them again instead."
_PACKAGE = "torch.utils.checkpoint"


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in training_arguments(module):
        if not keyword(call, "gradient_checkpointing"):
            options = f"{{{quoted(module, 'use_reentrant')}: False}}"
            fix: Fix | Reason = with_keywords(
                call, gradient_checkpointing="True", gradient_checkpointing_kwargs=options
            )
            yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)
    for forward in module.methods_named("forward"):
        calls = calls_in(forward)
        if any((module.callee(call) or "").startswith(_PACKAGE) for call in calls):
            continue
        for call in calls:
            stack = _looped_stack(module, call) or _sequential_stack(program, module, call)
            if stack and forward_around(program, module, call):
                fix = _obstacle(program, module, stack) or _fix(module, call, stack is call.func)
                yield Finding(module, call, _MESSAGE, fix, WHOLE_STEP)


def _looped_stack(module: Module, call: ast.Call) -> ast.expr | None:
    """`self.layers` in `for layer in self.layers: x = layer(x)`."""
    match module.parent(module.statement_of(call)):
        case ast.For(target=ast.Name(id=name), iter=stack) if variable(call.func) == name:
            return stack if (variable(stack) or "").startswith("self.") and call.args else None
    return None


def _sequential_stack(program: Program, module: Module, call: ast.Call) -> ast.expr | None:
    """`self.layers` in `self.layers(x)`, if it repeats a layer."""
    match program.value(module, call.func) if self_attribute(call.func) else None:
        case (where, ast.Call(args=[ast.Starred()]) as made) if (
            where.callee(made) == "torch.nn.Sequential"
        ):
            return call.func if len(call.args) == 1 and not call.keywords else None
    return None


def _obstacle(program: Program, module: Module, stack: ast.expr) -> Reason | None:
    while isinstance(stack, ast.Attribute) and not self_attribute(stack):
        stack = stack.value
    owner = module.class_of(stack)
    parts = parts_of(program, module, stack)
    # A stack that is filled with append() is known only through its class.
    names = {called_name(*call) for call in calls_among(parts)}
    if len(parts) == 1 and owner is not None:
        named = (c.func for c in calls_in(owner) if program.definition(module, c.func))
        names |= {called_name(*c) for f in named for c in calls_among(parts_of(program, module, f))}
        names |= {called_name(module, call) for call in calls_in(owner)}
    if any("BatchNorm" in name for name in names):
        return because("batch_norm_twice")
    return None


def _fix(module: Module, call: ast.Call, is_sequential: bool) -> Fix:
    name = "checkpoint_sequential" if is_sequential else "checkpoint"
    function, layer = spell_member(module, f"{_PACKAGE}.{name}", call), text_of(module, call.func)
    arguments = [layer, f"len({layer})"] if is_sequential else [layer]
    arguments += [text_of(module, given) for given in call.args]
    arguments += [*map(ast.unparse, call.keywords), "use_reentrant=False"]
    return Fix(
        replacements={call: call_text(module, call, function.code, arguments)},
        imports=function.imports,
    )


RULE = Rule("gradient_checkpointing", find)
