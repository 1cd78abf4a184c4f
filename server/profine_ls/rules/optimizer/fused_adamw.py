"""Adam or AdamW without its fused kernel."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.frameworks import training_arguments, uses_deepspeed
from profine_ls.analysis.origins import called_name, trail
from profine_ls.analysis.python.syntax import (
    argument,
    keyword,
    lines_of,
    method_name,
    string,
    variable,
)
from profine_ls.analysis.workloads import has_adapters
from profine_ls.probe.wire.facts import OptimizerFacts
from profine_ls.records.base import release_of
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
from profine_ls.rules.optimizer.adam import adam_calls, has_unusual_parameters, step_lines
from profine_ls.rules.spelling import quoted, spell, text_of, with_options
from profine_ls.rules.switches import place_of, why_no_step

_IMPLEMENTATION_CHOICES = ("fused", "foreach", "differentiable", "capturable")
_FUSED_ON_A_CPU = (2, 4)
_MOVES = ("to", "cuda")
_MESSAGE = "{} passes over each parameter many times; its fused form does so once."


def find(program: Program, module: Module) -> Iterator[Finding]:
    facts = facts_of(program, module)
    yield from _from_facts(program, facts, module) if facts else _from_text(program, module)
    for call in training_arguments(module):
        chosen = keyword(call, "optim")
        if chosen is None or string(chosen) == "adamw_torch":
            fix = with_keywords(call, optim=quoted(module, "adamw_torch_fused"))
            # Recent releases choose it themselves.
            marginal = facts is None and (not chosen or has_adapters(module))
            if facts is None or _unfused(facts):
                message = _MESSAGE.format("AdamW")
                yield Finding(module, chosen or call.func, message, fix, WHOLE_STEP, marginal)


def _why_absent(_: Program, facts: StepFacts) -> Reason:
    if facts.has_gained("fused"):
        return because("edited_since_profile")
    for optimizer in facts.record.optimizers:
        place = place_of(facts, optimizer)
        return _why_not(optimizer, place) or because("optimizer_in_library", place=place)
    return because("no_optimizer")


def _why_not(optimizer: OptimizerFacts, place: str = "") -> Reason | None:
    if not (optimizer.from_torch and optimizer.name in ("Adam", "AdamW")):
        return because("not_adam", place=place, name=optimizer.name)
    if optimizer.options:
        return because("implementation_chosen", place=place, option=optimizer.options[0])
    return None if optimizer.fusable else because("unusual_parameters", place=place)


def _unfused(facts: StepFacts) -> list[OptimizerFacts]:
    return [optimizer for optimizer in facts.record.optimizers if _why_not(optimizer) is None]


def _from_facts(program: Program, facts: StepFacts, module: Module) -> Iterator[Finding]:
    built = {
        call: optimizer
        for optimizer in _unfused(facts)
        for where, call in facts.building_calls(optimizer)[-1:]
        if where is module and optimizer.direct
    }
    updates = (event.site for event in facts.events("update"))
    lines = frozenset((where.path, line) for where, node in updates for line in lines_of(node))
    # Under a framework, the line of the update is that of the whole step.
    cost_lines = WHOLE_STEP if why_no_step(program, facts) else lines
    for call, optimizer in built.items():
        text = module.source.segment(call)
        if not keyword(call, "foreach") and not ("fused" in text and facts.has_gained("fused")):
            obstacle = _lightning_obstacle(program, module) or _moves_too_late(program, optimizer)
            fix = obstacle or _switched_on(module, call, optimizer)
            yield Finding(module, call, _MESSAGE.format(optimizer.name), fix, cost_lines)


def _moves_too_late(program: Program, optimizer: OptimizerFacts) -> Reason | None:
    """An older torch refuses to build a fused optimizer for parameters on the CPU."""
    torch = release_of((program.profile and program.profile.environment.torch) or "")
    return because("moved_later") if optimizer.moved and torch < _FUSED_ON_A_CPU else None


def _switched_on(module: Module, call: ast.Call, optimizer: OptimizerFacts) -> Fix:
    if called_name(module, call) == optimizer.name:
        return with_options(module, call, fused="True")
    # A registry or a flag chose the class, and another choice may not take the argument.
    torch, chosen = spell(module, "torch.optim", call), text_of(module, call.func)
    test = f"{chosen} in ({torch.code}.Adam, {torch.code}.AdamW)"
    option = f"**({{{quoted(module, 'fused')}: True}} if {test} else {{}})"
    return Fix(new_keywords={call: option}, imports=torch.imports)


def _from_text(program: Program, module: Module) -> Iterator[Finding]:
    for call in adam_calls(module):
        is_chosen = any(keyword(call, choice) for choice in _IMPLEMENTATION_CHOICES)
        is_one_tensor = isinstance(given := argument(call, 0, "params"), ast.List) and (
            len(given.elts) == 1 and variable(given.elts[0]) is not None
        )
        if not (is_chosen or is_one_tensor) and not program.any_related(
            module, has_unusual_parameters
        ):
            message = _MESSAGE.format(called_name(module, call))
            lines = step_lines(program, module, call)
            is_minor = _does_little(module) or not _has_a_models_parameters(program, module, given)
            yield Finding(module, call, message, _fix(program, module, call), lines, is_minor)


def _does_little(module: Module) -> bool:
    """DeepSpeed gives the optimizer one flat tensor."""
    return has_adapters(module) or uses_deepspeed(module)


def _has_a_models_parameters(program: Program, module: Module, given: ast.expr | None) -> bool:
    """Rather than a few tensors, such as an image or a latent."""
    passed = [node for _, node in trail(program, module, given)] if given else []
    is_list = any(isinstance(inner, ast.List) for node in passed for inner in ast.walk(node))
    return not is_list or any("param" in ast.unparse(node).lower() for node in passed)


def _fix(program: Program, module: Module, call: ast.Call) -> Fix | Reason:
    if reason := _lightning_obstacle(program, module):
        return reason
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
            return because("moved_on_line", line=min(moves))
    return Fix(new_keywords={call: "fused=True"})


def _lightning_obstacle(program: Program, module: Module) -> Reason | None:
    if program.any_related(module, _lightning_clips_gradients):
        return because("lightning_clipping")
    return None


def _lightning_clips_gradients(module: Module) -> bool:
    calls = module.calls_named("Trainer")
    return any(keyword(call, "gradient_clip_val") and keyword(call, "precision") for call in calls)


RULE = Rule("fused_adamw", find, why_absent=_why_absent)
