"""`torch.cuda.synchronize()` on every training step, with no clock to serve."""

from collections.abc import Iterator

from profine_ls.analysis.python.syntax import calls_in, keyword, string, words_in
from profine_ls.analysis.training import enclosing_regions
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule, because
from profine_ls.rules.loop.removal import on_every_step, removal_from_step

_CLOCKS = ("time", "perf_counter", "monotonic", "now", "timer", "meter", "profil", "prof")


def find(program: Program, module: Module) -> Iterator[Finding]:
    for statement in on_every_step(
        program, module, "torch.cuda.synchronize", "torch.accelerator.synchronize"
    ):
        words = {word.lower() for word in words_in(enclosing_regions(module, statement)[0])}
        if any(part in _CLOCKS for word in words for part in (word, *word.split("_"))):
            continue
        fix = removal_from_step(program, module, statement)
        if program.mentions(module, "Stream") or program.any_related(module, _copies_back_early):
            fix = because("may_order_streams")
        message = "synchronize() on every step keeps the host from running ahead of the GPU."
        yield Finding(module, statement, message, fix, WHOLE_STEP)


def _copies_back_early(module: Module) -> bool:
    return any(
        keyword(call, "non_blocking")
        and (not call.args or string(call.args[0]) == "cpu" or "copy_" in words_in(call.func))
        for call in calls_in(module.tree)
        if "cuda" not in words_in(call.func)
    )


RULE = Rule("synchronize_in_step", find)
