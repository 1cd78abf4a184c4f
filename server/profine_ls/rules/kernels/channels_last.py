"""A convolutional model in the memory layout that its kernels like less."""

import ast
from collections.abc import Iterator

from profine_ls.reading.models import calls_among, has_convolutions, parts_of
from profine_ls.reading.module import Module
from profine_ls.reading.origins import called_name, origin_calls
from profine_ls.reading.program import Located, Program
from profine_ls.reading.steps import Step, first_steps
from profine_ls.reading.syntax import calls_in, method_name
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule
from profine_ls.rules.spelling import spell


def find(program: Program, module: Module) -> Iterator[Finding]:
    for step in first_steps(program, module):
        for call in step.model_calls[:1]:
            parts = parts_of(program, module, call.func)
            if has_convolutions(parts, "2") and not program.mentions(module, "channels_last"):
                message = "Convolutions often run faster with channels last in memory."
                fix = _obstacle(step, parts) or _fix(program, module, call.func)
                yield Finding(module, call, message, fix, WHOLE_STEP)


def _obstacle(step: Step, parts: list[Located[ast.AST]]) -> str | None:
    in_step = [Located(step.module, call) for call in calls_in(*step.forward)]
    for where, call in (*calls_among(parts), *in_step):
        if method_name(call) in ("view", "view_as") and not where.callee(call):
            return f".view() at {where.path}:{call.lineno} may raise on that layout; use .reshape()"
        if called_name(where, call).endswith("3d"):
            return "the model also has three-dimensional layers"
    return None


def _fix(program: Program, module: Module, model: ast.expr) -> Fix | str:
    """At the model's creation, so that wrappers and optimizers see the final strides."""
    creations = origin_calls(program, module, model)
    if creations is None:
        return "the place where the model is created is not in view"
    fix = Fix()
    for where, call in creations:
        torch = spell(where, "torch", call)
        code = f"{where.source.segment(call)}.to(memory_format={torch.code}.channels_last)"
        fix |= Fix(replacements={call: code}, imports=torch.imports).in_file(where)
    return fix


RULE = Rule("channels_last", find)
