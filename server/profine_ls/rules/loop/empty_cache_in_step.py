"""`torch.cuda.empty_cache()` on every training step."""

from collections.abc import Iterator

from profine_ls.analysis.frameworks import training_arguments
from profine_ls.analysis.python.syntax import keyword, number
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Rule
from profine_ls.rules.loop.removal import on_every_step, removal_from_step

_CALLS = (
    "torch.cuda.empty_cache",
    "torch.cuda.memory.empty_cache",
    "torch.accelerator.empty_cache",
)
_MESSAGE = "empty_cache() on every step makes the next step allocate its memory again."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for statement in on_every_step(program, module, *_CALLS):
        yield Finding(module, statement, _MESSAGE, removal_from_step(program, module, statement))
    for call in training_arguments(module):
        if (interval := keyword(call, "torch_empty_cache_steps")) and number(interval) == 1:
            yield Finding(module, interval, _MESSAGE, Fix(removed_keywords=(interval,)), WHOLE_STEP)


RULE = Rule("empty_cache_in_step", find)
