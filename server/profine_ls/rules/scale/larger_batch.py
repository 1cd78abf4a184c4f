"""Small batches whose gradients are accumulated, where memory may allow larger ones."""

import ast
from collections.abc import Iterator, Sequence

from profine_ls.analysis.frameworks import lightning_trainers, training_arguments
from profine_ls.analysis.loaders import loaders_of, training_loaders
from profine_ls.analysis.origins import setting
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import argument, keyword, number, variable
from profine_ls.analysis.steps import first_steps
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.scale.accumulation import accumulation_of


def find(program: Program, module: Module) -> Iterator[Finding]:
    for count, sizes in _accumulations(program, module):
        literal = setting(program, module, count)
        if literal is None or (number(literal.node) or 0) > 1:
            message = "Gradients are accumulated over small batches; fewer, larger ones run faster."
            yield Finding(module, count, message, _fix(program, module, count, sizes), WHOLE_STEP)


def _accumulations(
    program: Program, module: Module
) -> Iterator[tuple[ast.expr, list[Located[ast.expr]]]]:
    for step in first_steps(program, module):
        if accumulation := accumulation_of(step):
            loaders = [
                loader for loop in step.loops for loader in loaders_of(program, module, loop)
            ]
            yield accumulation.batches, _batch_sizes(list(dict.fromkeys(loaders)))
    for call in lightning_trainers(module):
        if count := keyword(call, "accumulate_grad_batches"):
            yield (
                count,
                _batch_sizes([Located(module, c) for c in training_loaders(program, module)]),
            )
    for call in training_arguments(module):
        if count := keyword(call, "gradient_accumulation_steps"):
            size = keyword(call, "per_device_train_batch_size")
            yield count, [Located(module, size)] if size else []


def _batch_sizes(loaders: Sequence[Located[ast.Call]]) -> list[Located[ast.expr]]:
    sizes = ((where, argument(loader, 1, "batch_size")) for where, loader in loaders)
    return [Located(where, size) for where, size in sizes if size]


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


RULE = Rule("larger_batch", find, _no_effect)
