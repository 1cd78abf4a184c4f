"""A convolutional model in the memory layout that its kernels like less."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.creation import creation_of
from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.models import calls_among, has_convolutions, parts_of
from profine_ls.analysis.origins import called_name, origin_calls
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import calls_in, has_unpacking, method_name
from profine_ls.analysis.steps import Step, first_steps
from profine_ls.probe.wire.facts import ModelFacts
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because, combined
from profine_ls.rules.spelling import spell
from profine_ls.rules.switches import place_of

_MESSAGE = "Convolutions often run faster with channels last in memory."


def find(program: Program, module: Module) -> Iterator[Finding]:
    if facts := facts_of(program, module):
        yield from _from_facts(facts, module)
        return
    for step in first_steps(program, module):
        for call in step.model_calls[:1]:
            parts = parts_of(program, module, call.func)
            if has_convolutions(parts, "2") and not program.mentions(module, "channels_last"):
                fix = _obstacle(step, parts) or _from_text(program, module, call.func)
                yield Finding(module, call, _MESSAGE, fix, WHOLE_STEP)


def _why_absent(_: Program, facts: StepFacts) -> Reason:
    convolving = [model for model in facts.record.models if "conv2d" in model.layers]
    if not convolving:
        return because("no_convolutions")
    return because("already_channels_last", place=place_of(facts, convolving[0]))


def _from_facts(facts: StepFacts, module: Module) -> Iterator[Finding]:
    """One finding for all models, since they hand their layout to each other."""
    models = [m for m in facts.record.models if "conv2d" in m.layers and not m.channels_last]
    called = (
        event.site
        for event in facts.events("forward", "inference")
        if event.subject is not None and facts.record.models[event.subject] in models
    )
    where, call = next(called, (None, None))
    if call is not None and where is module and not facts.has_gained("channels_last"):
        yield Finding(module, call, _MESSAGE, _for_models(facts, models), WHOLE_STEP)


def _for_models(facts: StepFacts, models: list[ModelFacts]) -> Fix | Reason:
    for model in models:
        if "conv3d" in model.layers:
            return because("has_3d_layers")
    creations = {found for model in models if (found := creation_of(facts, model))}
    if not creations:
        return because("model_not_constructed")
    fixes = [_converted(where, call) for where, call, _ in creations]
    for event in facts.events("strided_view"):
        where, call = event.site
        if not (
            event.direct and isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        ):
            continue  # inside a library, it may not follow a convolution; the check will tell
        renamed = {call.func: call.func.attr.replace("view", "reshape")}
        fixes.append(Fix(renamed_attributes=renamed).in_file(where))
    return combined(fixes)


def _obstacle(step: Step, parts: list[Located[ast.AST]]) -> Reason | None:
    in_step = [Located(step.module, call) for call in calls_in(*step.forward)]
    for where, call in (*calls_among(parts), *in_step):
        if method_name(call) in ("view", "view_as") and not where.callee(call):
            place = f"{where.path}:{call.lineno}"
            return because("view_may_raise", place=place)
        if called_name(where, call).endswith("3d"):
            return because("has_3d_layers")
    return None


def _from_text(program: Program, module: Module, model: ast.expr) -> Fix | Reason:
    creations = origin_calls(program, module, model)
    if creations is None:
        return because("model_not_in_view")
    return combined(_converted(where, call) for where, call in creations)


def _converted(module: Module, creation: ast.Call) -> Fix:
    """At the model's creation, so that wrappers and optimizers see the final strides."""
    torch = spell(module, "torch", creation)
    layout = f"memory_format={torch.code}.channels_last"
    move = module.parent(module.parent(creation) or creation)
    is_moved = isinstance(move, ast.Call) and module.parent(creation) is move.func
    if (
        isinstance(move, ast.Call)
        and is_moved
        and method_name(move) == "to"
        and not has_unpacking(move)
    ):
        fix = Fix(new_keywords={move: layout})
    else:
        fix = Fix(replacements={creation: f"{module.source.segment(creation)}.to({layout})"})
    return (fix | Fix(imports=torch.imports)).in_file(module)


RULE = Rule("channels_last", find, why_absent=_why_absent)
