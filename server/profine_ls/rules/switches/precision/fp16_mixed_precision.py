"""Finds a forward pass in float32 that could run in float16, with a gradient scaler."""

from collections.abc import Iterator

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import attributes_in, receiver, simple_statements
from profine_ls.analysis.steps import Step
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.spelling import fresh_name, operand, quoted, spell, text_of
from profine_ls.rules.switches.precision.autocast import (
    forward_regions,
    is_one_plain_pass,
    own_autocast_switch,
    under_autocast,
    why_mixed_already,
)

_MESSAGE = "The forward pass runs in float32; float16 autocast suits GPUs that lack bfloat16."
_READS_GRADIENTS = {"clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "grad"}


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for steps in forward_regions(facts, module)[:1]:
        fix = own_autocast_switch(facts, "float16", "cuda") or _fix(facts, steps[0])
        yield Finding(module, steps[0].anchor, _MESSAGE, fix, WHOLE_STEP)


def _fix(facts: StepFacts, step: Step) -> Fix | Reason:
    module = step.module
    if not step.loops:
        return because("scaler_lifetime")
    if facts.uses("GradScaler", "autocast"):
        return because("own_scaler")
    is_plain = is_one_plain_pass(step) and receiver(step.backward) is step.loss
    if not is_plain or step.backward.args or len(step.updates) != 1 or step.updates[0].args:
        return because("scaler_needs_plain_step")
    update, optimizer = module.statement_of(step.updates[0]), receiver(step.updates[0])
    assert optimizer is not None
    body, graph = module.block_of(update), facts.program.analysis(CallGraph)
    readers = [
        statement
        for statement in simple_statements(step.region)
        if statement.lineno > step.backward.lineno
        if attributes_in(*(node for _, node in graph.reached(module, statement))) & _READS_GRADIENTS
    ]
    owners = [next((s for s in body if module.is_within(r, s)), None) for r in readers]
    if None in owners or any(module.is_within(step.backward, s) for s in owners if s):
        return because("sees_scaled_gradients", line=readers[0].lineno)
    early = sorted((s for s in owners if s and s.lineno < update.lineno), key=lambda s: s.lineno)

    point = step.loops[-1]
    torch, scaler = spell(module, "torch", point), fresh_name(module, "scaler", point)
    cuda, name = quoted(module, "cuda"), text_of(module, optimizer)
    creation = f"{torch.code}.amp.GradScaler({cuda}, enabled={torch.code}.cuda.is_available())"
    arguments = f"{cuda}, dtype={torch.code}.float16, enabled={scaler}.is_enabled()"
    block = under_autocast(facts, [step], f"{torch.code}.autocast({arguments})")
    if isinstance(block, Reason):
        return block
    return block | Fix(
        before={point: f"{scaler} = {creation}"}
        | dict.fromkeys(early[:1], f"{scaler}.unscale_({name})"),
        replacements={
            step.backward.func: f"{scaler}.scale({operand(module, step.loss)}).backward",
            step.updates[0]: f"{scaler}.step({name})",
        },
        after={update: f"{scaler}.update()"},
        imports=torch.imports,
    )


RULES = [Rule("fp16_mixed_precision", find, why_mixed_already)]
