"""A forward pass in float32 that could run in float16, with a gradient scaler."""

from collections.abc import Iterator

from profine_ls.reading.calls import CallGraph
from profine_ls.reading.module import Module
from profine_ls.reading.program import Program
from profine_ls.reading.steps import Step
from profine_ls.reading.syntax import receiver, simple_statements, words_in
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule, with_keywords
from profine_ls.rules.precision import autocast
from profine_ls.rules.spelling import fresh_name, operand, quoted, spell, text_of
from profine_ls.rules.switches import why_not_float32, with_block

_MESSAGE = "The forward pass runs in float32; float16 autocast suits GPUs that lack bfloat16."
_READS_GRADIENTS = {"clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "grad"}


def find(program: Program, module: Module) -> Iterator[Finding]:
    for step in autocast.float32_steps(program, module):
        fix = autocast.obstacle(program, step) or _fix(program, step)
        yield Finding(module, step.anchor, _MESSAGE, fix, WHOLE_STEP)
    trainers = autocast.float32_trainers(module)
    for call in (*trainers, *autocast.float32_arguments(module)):
        torch = spell(module, "torch", call)
        test = f"{torch.code}.cuda.is_available()"
        precision = f"{quoted(module, '16-mixed')} if {test} else {quoted(module, '32-true')}"
        switch = with_keywords(
            call, **{"precision": precision} if call in trainers else {"fp16": test}
        )
        fix = autocast.refused_operation(program, module) or switch | Fix(imports=torch.imports)
        yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)


def _fix(program: Program, step: Step) -> Fix | str:
    module = step.module
    if not step.loops:
        return "the scaler must outlive the function that holds the step"
    if len(step.updates) != 1 or step.updates[0].args or step.backward.args:
        return "the scaler needs one plain backward() and one plain optimizer step"
    update, optimizer = module.statement_of(step.updates[0]), receiver(step.updates[0])
    assert optimizer is not None
    block, graph = module.block_of(update), program.analysis(CallGraph)
    readers = [
        statement
        for statement in simple_statements(step.region)
        if statement.lineno > step.backward.lineno
        if words_in(*(node for _, node in graph.reached(module, statement))) & _READS_GRADIENTS
    ]
    owners = [next((s for s in block if module.is_within(r, s)), None) for r in readers]
    if None in owners or any(module.is_within(step.backward, s) for s in owners if s):
        return f"line {readers[0].lineno} would see scaled gradients"
    early = sorted((s for s in owners if s and s.lineno < update.lineno), key=lambda s: s.lineno)

    point = step.loops[-1]
    torch, scaler = spell(module, "torch", point), fresh_name(module, "scaler", point)
    cuda, name = quoted(module, "cuda"), text_of(module, optimizer)
    creation = f"{torch.code}.amp.GradScaler({cuda}, enabled={torch.code}.cuda.is_available())"
    arguments = f"{cuda}, dtype={torch.code}.float16, enabled={scaler}.is_enabled()"
    return Fix(
        before={point: f"{scaler} = {creation}"}
        | dict.fromkeys(early[:1], f"{scaler}.unscale_({name})"),
        wraps=with_block(step.forward, f"{torch.code}.autocast({arguments})"),
        replacements={
            step.backward.func: f"{scaler}.scale({operand(module, step.loss)}).backward",
            step.updates[0]: f"{scaler}.step({name})",
        },
        after={update: f"{scaler}.update()"},
        imports=torch.imports,
    )


RULE = Rule("fp16_mixed_precision", find, why_not_float32)
