"""Finds gradients that are averaged across ranks after every accumulated batch."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.origins import called_name, setting, trail
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.steps import Step, first_steps
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Reason,
    Rule,
    because,
    with_block,
)
from profine_ls.rules.spelling import operand, spell_member
from profine_ls.rules.step.accumulation import Accumulation, accumulation_of

_MESSAGE = "Gradients are averaged across ranks after each batch, and not just the last."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    if facts.uses("no_sync", "require_backward_grad_sync"):
        return
    for step in first_steps(facts, module):
        accumulation = accumulation_of(step)
        wrappers = [
            Located(where, node)
            for call in step.model_calls[:1]
            for where, node in trail(facts.program, module, call.func)
            if isinstance(node, ast.Call) and called_name(where, node) == "DistributedDataParallel"
        ]
        if accumulation and wrappers and not _is_one(facts, module, accumulation.batches):
            fix = _obstacle(step, accumulation, wrappers) or _fix(step, accumulation)
            yield Finding(module, step.backward, _MESSAGE, fix, WHOLE_STEP)


def _is_one(facts: StepFacts, module: Module, batches: ast.expr) -> bool:
    count = setting(facts.program, module, batches)
    return count is not None and syntax.number(count.node) == 1


def _statements(step: Step) -> list[ast.stmt]:
    """Return the forward and backward pass, as DDP decides in the former whether to all-reduce."""
    block = step.module.block_of(step.forward[0])
    last = next(
        index for index, node in enumerate(block) if step.module.is_within(step.backward, node)
    )
    return block[block.index(step.forward[0]) : last + 1]


def _obstacle(
    step: Step, accumulation: Accumulation, wrappers: list[Located[ast.Call]]
) -> Reason | None:
    if any(conditions_of(where, call, where.scope_of(call)) for where, call in wrappers):
        return because("ddp_sometimes")
    if not step.forward or not step.is_only_backward:
        return because("not_one_pass")
    update, start = step.updates[0], step.forward[0].lineno
    between = [s for s in step.loops[0].body if start <= s.lineno <= update.lineno]
    if accumulation.reads is not None:
        guard = step.module.statement_of(accumulation.reads)
        earlier = [s for s in between if s is not guard]
        has_effects = any(syntax.method_name(call) for call in syntax.calls_in(accumulation.reads))
        if has_effects or syntax.variables_read(accumulation.reads) & syntax.variables_written(
            *earlier
        ):
            return because("last_batch_unknown")
    return None


def _fix(step: Step, accumulation: Accumulation) -> Fix:
    module = step.module
    nothing = spell_member(module, "contextlib.nullcontext", step.backward)
    model = operand(module, step.model_calls[0].func)
    manager = f"{nothing.code}() if {accumulation.is_last} else {model}.no_sync()"
    return Fix(wraps=with_block(_statements(step), manager), imports=nothing.imports)


RULES = [Rule("ddp_no_sync", find)]
