"""A forward pass in float32 that could run in float16, with a gradient scaler."""

from collections.abc import Iterator

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.python.syntax import receiver, simple_statements, words_in
from profine_ls.analysis.steps import Step
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Reason, Rule, because
from profine_ls.rules.precision import autocast
from profine_ls.rules.spelling import fresh_name, operand, quoted, spell, text_of, with_options
from profine_ls.rules.switches import why_not_float32

_MESSAGE = "The forward pass runs in float32; float16 autocast suits GPUs that lack bfloat16."
_READS_GRADIENTS = {"clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "grad"}


def find(program: Program, module: Module) -> Iterator[Finding]:
    for steps in autocast.float32_regions(program, module):
        yield Finding(module, steps[0].anchor, _MESSAGE, _fix(program, steps[0]), WHOLE_STEP)
    trainers = autocast.float32_trainers(program, module)
    for call in (*trainers, *autocast.float32_arguments(program, module)):
        torch = spell(module, "torch", call)
        test = f"{torch.code}.cuda.is_available()"
        precision = f"{quoted(module, '16-mixed')} if {test} else {quoted(module, '32-true')}"
        options = {"precision": precision} if call in trainers else {"fp16": test}
        fix = autocast.in_float32_where_needed(program, module)
        if isinstance(fix, Fix):
            fix |= with_options(module, call, **options) | Fix(imports=torch.imports)
        yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)


def _fix(program: Program, step: Step) -> Fix | Reason:
    module = step.module
    if not step.loops:
        return because("scaler_lifetime")
    if program.mentions(module, "GradScaler", "autocast"):
        return because("own_scaler")
    is_plain = not autocast.needs_proof([step]) and receiver(step.backward) is step.loss
    if not is_plain or step.backward.args or len(step.updates) != 1 or step.updates[0].args:
        return because("scaler_needs_plain_step")
    update, optimizer = module.statement_of(step.updates[0]), receiver(step.updates[0])
    assert optimizer is not None
    body, graph = module.block_of(update), program.analysis(CallGraph)
    readers = [
        statement
        for statement in simple_statements(step.region)
        if statement.lineno > step.backward.lineno
        if words_in(*(node for _, node in graph.reached(module, statement))) & _READS_GRADIENTS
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
    block = autocast.under_autocast(program, [step], f"{torch.code}.autocast({arguments})")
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


RULE = Rule("fp16_mixed_precision", find, why_not_float32)
