"""nn.DataParallel."""

from collections.abc import Iterator

from profine_ls.analysis.frameworks import lightning_trainers
from profine_ls.analysis.python.syntax import keyword, string
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule

_MESSAGE = (
    "DataParallel drives all GPUs from one process, and copies the model on every step. Use DDP."
)


def find(program: Program, module: Module) -> Iterator[Finding]:
    calls = module.calls_to("torch.nn.DataParallel", "torch.nn.parallel.DataParallel")
    calls += [c for c in lightning_trainers(module) if string(keyword(c, "strategy")) == "dp"]
    if calls and not program.mentions(module, "DistributedDataParallel"):
        yield from (Finding(module, call, _MESSAGE, cost_lines=WHOLE_STEP) for call in calls)


RULE = Rule("ddp", find)
