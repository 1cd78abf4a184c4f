"""Activations that wait on the GPU for the backward pass."""

from collections.abc import Iterator

from profine_ls.analysis.frameworks import may_use_gpu
from profine_ls.analysis.steps import first_steps
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Rule
from profine_ls.rules.spelling import spell
from profine_ls.rules.switches import with_block


def find(program: Program, module: Module) -> Iterator[Finding]:
    for step in first_steps(program, module):
        is_decided = program.mentions(module, "save_on_cpu", "saved_tensors_hooks")
        if step.forward and not is_decided and may_use_gpu(program, module):
            torch = spell(module, "torch", step.forward[0])
            pinning = f"pin_memory={torch.code}.cuda.is_available()"
            manager = f"{torch.code}.autograd.graph.save_on_cpu({pinning})"
            fix = Fix(wraps=with_block(step.forward, manager), imports=torch.imports)
            message = (
                "Activations wait on the GPU for the backward pass; they could wait on the host."
            )
            yield Finding(module, step.anchor, message, fix, WHOLE_STEP)


RULE = Rule("activation_offloading", find)
