"""nn.DataParallel."""

from collections.abc import Iterator

from profine_ls.analysis.frameworks import lightning_trainers
from profine_ls.analysis.origins import is_off_by_default
from profine_ls.analysis.python.syntax import keyword, string
from profine_ls.analysis.training import Training
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule

_MESSAGE = (
    "DataParallel drives all GPUs from one process, and copies the model on every step. Use DDP."
)


def find(program: Program, module: Module) -> Iterator[Finding]:
    calls = module.calls_to("torch.nn.DataParallel", "torch.nn.parallel.DataParallel")
    calls += [c for c in lightning_trainers(module) if string(keyword(c, "strategy")) == "dp"]
    # DDP is for training, and a file may wrap a model only to evaluate it.
    trains = program.analysis(Training).loops_in(module) or lightning_trainers(module)
    if calls and trains and not program.mentions(module, "DistributedDataParallel"):
        is_unused = not program.profile and all(
            is_off_by_default(program, module, c) for c in calls
        )
        first = min(calls, key=lambda call: call.lineno)
        yield Finding(module, first, _MESSAGE, cost_lines=WHOLE_STEP, marginal=is_unused)


RULE = Rule("ddp", find)
