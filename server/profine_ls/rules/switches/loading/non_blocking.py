"""Copies batches to the GPU from pinned memory, so that the host need not wait."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import Loader, events_of, loaders_in
from profine_ls.analysis.moves import moves_to_a_device
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import has_unpacking, is_constant, keyword
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Rule,
    because,
    combined,
    with_keywords,
)
from profine_ls.rules.options import gpu_test
from profine_ls.rules.spelling import sets_option, with_options
from profine_ls.rules.switches.loading.worker_safety import device_obstacles

_MESSAGE = "Python waits here until the batch is on the GPU. With pinned memory, it could go on."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loader in loaders_in(facts):
        events = events_of(facts, loader, "batch_copy")
        copies = [
            Located(where, call)
            for where, call in dict.fromkeys(event.site for event in events if event.direct)
            if isinstance(call, ast.Call) and moves_to_a_device(where, call)
            if not has_unpacking(call) and len(call.args) < 2
        ]
        blocking = [copy for copy in copies if not keyword(copy.node, "non_blocking")]
        pinning = keyword(loader.call, "pin_memory")
        is_pinned = sets_option(loader.call, "pin_memory") and not is_constant(pinning, False)
        # Lightning copies the batches itself, and does so without blocking.
        is_copied = copies or any(not event.direct for event in events)
        where, anchor = [*blocking, *copies, (loader.module, loader.call.func)][0]
        if where is module and is_copied and (blocking or not is_pinned):
            fixes = [with_keywords(call, non_blocking="True").in_file(m) for m, call in blocking]
            if not is_pinned:
                fixes.append(_pinned(loader))
            obstacle = (
                because("mps_copy")
                if may_use_mps(facts)
                else next(device_obstacles(facts, loader), None)
            )
            yield Finding(module, anchor, _MESSAGE, obstacle or combined(fixes), WHOLE_STEP)


def may_use_mps(facts: StepFacts) -> bool:
    return facts.profile.environment.device == "mps" or bool(
        facts.uses("mps", "current_accelerator")
    )


def _pinned(loader: Loader) -> Fix:
    code, imports = gpu_test(loader.module, loader.call, "cuda")
    fix = with_options(loader.module, loader.call, pin_memory=code)
    return (fix | Fix(imports=imports)).in_file(loader.module)


RULES = [Rule("non_blocking", find)]
