"""Adam or AdamW without its fused kernel."""

import ast
from collections.abc import Iterator

from profine_ls.reading.frameworks import training_arguments
from profine_ls.reading.module import Module
from profine_ls.reading.origins import called_name
from profine_ls.reading.program import Program
from profine_ls.reading.syntax import keyword, method_name, string
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule, with_keywords
from profine_ls.rules.optimizer.adam import adam_calls, has_unusual_parameters, step_lines
from profine_ls.rules.spelling import quoted

_IMPLEMENTATION_CHOICES = ("fused", "foreach", "differentiable")
_MOVES = ("to", "cuda")
_MESSAGE = "{} passes over each parameter many times; its fused form does so once."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in adam_calls(module):
        is_chosen = any(keyword(call, choice) for choice in _IMPLEMENTATION_CHOICES)
        if not is_chosen and not program.any_related(module, has_unusual_parameters):
            message, lines = (
                _MESSAGE.format(called_name(module, call)),
                step_lines(program, module, call),
            )
            yield Finding(module, call, message, _fix(program, module, call), lines)
    for call in training_arguments(module):
        chosen = keyword(call, "optim")
        if chosen is None or string(chosen) == "adamw_torch":
            fix = with_keywords(call, optim=quoted(module, "adamw_torch_fused"))
            # Recent releases choose it themselves.
            yield Finding(
                module, chosen or call.func, _MESSAGE.format("AdamW"), fix, WHOLE_STEP, not chosen
            )


def _fix(program: Program, module: Module, call: ast.Call) -> Fix | str:
    if program.any_related(module, _lightning_clips_gradients):
        return "Lightning refuses to clip the gradients of a fused optimizer in mixed precision"
    for owner in ast.walk(call.args[0]) if call.args else ():
        if not isinstance(owner, ast.Name):
            continue
        values = [binding.value for binding in module.bindings(owner.id, owner) if binding.value]
        uses = (module.parent(read) for read in module.reads(owner))
        moves = [
            use.lineno for use in uses if isinstance(use, ast.Attribute) and use.attr in _MOVES
        ]
        moves += [value.lineno for value in values if method_name(value) in _MOVES]
        if moves and min(moves) > call.lineno:
            return f"the parameters reach their device only on line {min(moves)}"
    return Fix(new_keywords={call: "fused=True"})


def _lightning_clips_gradients(module: Module) -> bool:
    calls = module.calls_named("Trainer")
    return any(keyword(call, "gradient_clip_val") and keyword(call, "precision") for call in calls)


RULE = Rule("fused_adamw", find)
