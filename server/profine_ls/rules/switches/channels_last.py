"""Converts convolutional models to the channels-last memory format."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.creation import creation_of
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import has_unpacking, method_name
from profine_ls.probe.wire.facts import ModelFacts
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because, combined
from profine_ls.rules.spelling import spell

_MESSAGE = "Convolutions often run faster with channels last in memory."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    """Yield one finding for all models, since they hand their memory format to each other."""
    models = [m for m in facts.record.models if "conv2d" in m.layers and not m.channels_last]
    called = (
        event.site
        for event in facts.events("forward", "inference")
        if event.subject is not None and facts.record.models[event.subject] in models
    )
    where, call = next(called, (None, None))
    if call is not None and where is module:
        yield Finding(module, call, _MESSAGE, _for_models(facts, models), WHOLE_STEP)


def _why_not(facts: StepFacts) -> Reason | None:
    convolving = [model for model in facts.record.models if "conv2d" in model.layers]
    if not convolving:
        return because("no_convolutions")
    is_done = all(model.channels_last for model in convolving)
    return (
        because("already_channels_last", place=facts.place_of(convolving[0])) if is_done else None
    )


def _for_models(facts: StepFacts, models: list[ModelFacts]) -> Fix | Reason:
    if any("conv3d" in model.layers for model in models):
        return because("has_3d_layers")
    creations = {found for model in models if (found := creation_of(facts, model))}
    if not creations:
        return because("model_not_constructed")
    fixes = [_converted(where, call) for where, call in creations]
    for event in facts.events("strided_view"):
        where, call = event.site
        if not (
            event.direct and isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        ):
            continue  # Inside a library, it may not follow a convolution. The check will tell.
        renamed = {call.func: call.func.attr.replace("view", "reshape")}
        fixes.append(Fix(renamed_attributes=renamed).in_file(where))
    return combined(fixes)


def _converted(module: Module, creation: ast.Call) -> Fix:
    """Convert the model where it is created, so wrappers and optimizers see the final strides."""
    torch = spell(module, "torch", creation)
    layout = f"memory_format={torch.code}.channels_last"
    move = module.parent(module.parent(creation) or creation)
    if (
        isinstance(move, ast.Call)
        and module.parent(creation) is move.func
        and method_name(move) == "to"
        and not has_unpacking(move)
    ):
        fix = Fix(new_keywords={move: layout})
    else:
        fix = Fix(replacements={creation: f"{module.source.segment(creation)}.to({layout})"})
    return (fix | Fix(imports=torch.imports)).in_file(module)


RULES = [Rule("channels_last", find, _why_not)]
