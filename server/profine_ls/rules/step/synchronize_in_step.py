"""Finds `torch.cuda.synchronize()` on every training step, with no clock to serve."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.moves import moves_to_a_device
from profine_ls.analysis.python.loops import region_of
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import calls_in, keyword, method_name
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Rule, because
from profine_ls.rules.removal import on_every_step, removal_from_step

_WAITS = ("torch.cuda.synchronize", "torch.accelerator.synchronize")
_CLOCKS = ("time.", "timeit.", "datetime.")
_MESSAGE = "synchronize() on every step keeps the host from running ahead of the GPU."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for statement in on_every_step(facts.program, module, *_WAITS):
        region = region_of(module, statement)
        code: list[Located[ast.AST]] = [Located(module, region), *facts.functions_under(region)]
        if any(_reads_a_clock(where, call) for where, part in code for call in calls_in(part)):
            continue
        fix = removal_from_step(facts.program, module, statement)
        if facts.uses("Stream") or any(map(_copies_back_early, facts.modules)):
            fix = because("may_order_streams")
        yield Finding(module, statement, _MESSAGE, fix, WHOLE_STEP)


def _reads_a_clock(module: Module, call: ast.Call) -> bool:
    return (module.callee(call) or "").startswith(_CLOCKS) or method_name(call) == "elapsed_time"


def _copies_back_early(module: Module) -> bool:
    return any(
        keyword(call, "non_blocking") and not moves_to_a_device(module, call)
        for call in module.calls_named("to", "copy_")
    )


RULES = [Rule("synchronize_in_step", find)]
