"""Finds small batches whose gradients are accumulated, where memory may allow larger ones."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import loaders_in
from profine_ls.analysis.origins import setting
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import argument, keyword, number, variable
from profine_ls.analysis.steps import first_steps
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Reason, Rule, because
from profine_ls.rules.step.accumulation import accumulation_of

# Each framework has an option for the batches of an update.
_COUNTS = ("accumulate_grad_batches", "gradient_accumulation_steps")


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    counts = [a.batches for step in first_steps(facts, module) if (a := accumulation_of(step))]
    given = [(x.module, argument(x.call, 1, "batch_size")) for x in loaders_in(facts)]
    framework = facts.record.framework
    for where, call in facts.building_calls(framework)[-1:] if framework else ():
        counts += filter(None, (keyword(call, name) for name in _COUNTS if where is module))
        given.append((where, keyword(call, "per_device_train_batch_size")))
    sizes = [Located(where, size) for where, size in given if size]
    for count in counts:
        literal = setting(facts.program, module, count)
        if literal is None or (number(literal.node) or 0) > 1:
            message = "Gradients are accumulated over small batches; fewer, larger ones run faster."
            yield Finding(
                module, count, message, _fix(facts.program, module, count, sizes), WHOLE_STEP
            )


def _fix(
    program: Program, module: Module, count: ast.expr, sizes: list[Located[ast.expr]]
) -> Fix | Reason:
    batches = setting(program, module, count)
    size = setting(program, *sizes[0]) if len(sizes) == 1 else None
    if batches is None or size is None or size == batches:
        return because("sizes_not_numbers")
    times, rows = number(batches.node), number(size.node)
    if not (isinstance(times, int) and isinstance(rows, int)) or times % 2:
        return because("cannot_halve")
    if variable(count) is None and not isinstance(module.parent(count), ast.keyword):
        return because("unnamed_accumulation")
    halved = Fix(replacements={batches.node: str(times // 2)}).in_file(batches.module)
    return halved | Fix(replacements={size.node: str(rows * 2)}).in_file(size.module)


def _no_effect(profile: ProfileRecord) -> Reason | None:
    memory = profile.memory
    is_full = (
        memory and memory.headroom_bytes is not None and memory.headroom_bytes < memory.peak_bytes
    )
    return because("no_room_for_batch") if is_full else None


RULES = [Rule("larger_batch", find, no_effect=_no_effect)]
