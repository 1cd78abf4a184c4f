"""A forward pass in float32 that could run in bfloat16."""

from collections.abc import Iterator

from profine_ls.reading.module import Module
from profine_ls.reading.program import Program
from profine_ls.reading.steps import Step
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule, with_keywords
from profine_ls.rules.precision import autocast
from profine_ls.rules.spelling import fresh_name, quoted, spell
from profine_ls.rules.switches import set_up_point, why_not_float32, with_block

_MESSAGE = "The forward pass runs in float32; bfloat16 autocast would use the GPU's tensor cores."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for step in autocast.float32_steps(program, module):
        fix = autocast.obstacle(program, step) or _wrap(step)
        yield Finding(module, step.anchor, _MESSAGE, fix, WHOLE_STEP)
    trainers = autocast.float32_trainers(module)
    for call in (*trainers, *autocast.float32_arguments(module)):
        statement, torch = module.statement_of(call), spell(module, "torch", call)
        flag = fresh_name(module, "use_bf16", call)
        precision = f"{quoted(module, 'bf16-mixed')} if {flag} else {quoted(module, '32-true')}"
        switch = {"precision": precision} if call in trainers else {"bf16": flag}
        test = Fix(
            before={statement: f"{flag} = {autocast.has_ampere(torch.code)}"}, imports=torch.imports
        )
        fix = autocast.refused_operation(program, module) or with_keywords(call, **switch) | test
        yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)


def _wrap(step: Step) -> Fix:
    module, point = step.module, set_up_point(step)
    torch, flag = spell(module, "torch", point), fresh_name(module, "use_bf16", point)
    arguments = f"{quoted(module, 'cuda')}, dtype={torch.code}.bfloat16, enabled={flag}"
    return Fix(
        before={point: f"{flag} = {autocast.has_ampere(torch.code)}"},
        wraps=with_block(step.forward, f"{torch.code}.autocast({arguments})"),
        imports=torch.imports,
    )


RULE = Rule("bf16_mixed_precision", find, why_not_float32)
