"""Batches that are copied to the GPU while the host waits."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.batch_copies import batch_copies
from profine_ls.analysis.frameworks import (
    lightning_trainers,
    may_use_gpu,
    on_gpu,
    training_arguments,
)
from profine_ls.analysis.loaders import loaders_of, training_loaders
from profine_ls.analysis.origins import setting
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.training import Loop, Training
from profine_ls.analysis.workloads import may_have_images
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Reason,
    Rule,
    because,
    with_keywords,
)
from profine_ls.rules.input import dataloader_workers
from profine_ls.rules.input.worker_safety import device_obstacles
from profine_ls.rules.loop import item_in_step
from profine_ls.rules.loop.host_reads import always_reads
from profine_ls.rules.spelling import spell
from profine_ls.rules.switches import is_off

_MESSAGE = "The host waits for each batch to reach the GPU; from pinned memory it need not."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for loop in program.analysis(Training).loops_in(module):
        copies = batch_copies(program, module, loop)
        loaders = loaders_of(program, module, loop) if copies else []
        if not loaders or not may_use_gpu(program, module):
            continue
        blocking = [call for call in copies if not syntax.keyword(call, "non_blocking")]
        if blocking or any(is_off(loader, "pin_memory") for _, loader in loaders):
            fix = _pinned(program, loaders)
            if program.mentions(module, "mps", "current_accelerator"):
                fix = because("mps_copy")
            if isinstance(fix, Fix):
                fix |= Fix(new_keywords=dict.fromkeys(blocking, "non_blocking=True"))
            is_minor = program.profile is None and not _is_promising(program, module, loop, loaders)
            yield Finding(module, (blocking or copies)[0], _MESSAGE, fix, WHOLE_STEP, is_minor)
    if program.any_related(module, _has_lightning_on_gpu):  # which copies without blocking
        for loader in training_loaders(program, module):
            if is_off(loader, "pin_memory"):
                fix = _pinned(program, [Located(module, loader)])
                is_minor = not may_have_images(program, module)
                yield Finding(module, loader.func, _MESSAGE, fix, WHOLE_STEP, is_minor)
    for call in on_gpu(training_arguments(module)):
        if (given := syntax.keyword(call, "dataloader_pin_memory")) and syntax.is_constant(
            given, False
        ):
            yield Finding(module, given, _MESSAGE, Fix(removed_keywords=(given,)), WHOLE_STEP)


def _is_promising(
    program: Program, module: Module, loop: Loop, loaders: list[Located[ast.Call]]
) -> bool:
    """Deferring the step's reads needs it. Without any reads, it pays for large batches."""
    if not always_reads(module, loop):
        has_workers = all(_may_have_workers(program, *loader) for loader in loaders)
        return has_workers and may_have_images(program, module)
    deferred = (found for found in item_in_step.find(program, module) if not found.marginal)
    return any(module.is_within(found.node, loop) for found in deferred)


def _may_have_workers(program: Program, module: Module, loader: ast.Call) -> bool:
    """Without them, the training thread does the pinning, which costs about what it saves."""
    given = syntax.keyword(loader, "num_workers")
    count = setting(program, module, given) if given else None
    if given and not (count and count.node.value == 0):
        return True
    added = (found for found in dataloader_workers.find(program, module) if not found.marginal)
    return any(isinstance(f.fix, Fix) and module.is_within(f.node, loader) for f in added)


def _has_lightning_on_gpu(module: Module) -> bool:
    return bool(on_gpu(lightning_trainers(module)))


def _pinned(program: Program, loaders: list[Located[ast.Call]]) -> Fix | Reason:
    fix = Fix()
    for where, loader in loaders:
        for reason in device_obstacles(program, where, loader):
            return reason
        if is_off(loader, "pin_memory"):
            torch = spell(where, "torch", loader)
            pinning = with_keywords(loader, pin_memory=f"{torch.code}.cuda.is_available()")
            fix |= (pinning | Fix(imports=torch.imports)).in_file(where)
    return fix


RULE = Rule("non_blocking", find)
