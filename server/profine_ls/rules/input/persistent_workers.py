"""Loader workers that are started again for each epoch."""

from collections.abc import Iterator

from profine_ls.analysis.frameworks import training_arguments
from profine_ls.analysis.loaders import training_loaders
from profine_ls.analysis.python.syntax import keyword, number
from profine_ls.analysis.training import enclosing_loops
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule, because, with_keywords
from profine_ls.rules.input.changing_datasets import dataset_may_change
from profine_ls.rules.spelling import operand

_MESSAGE = "The loader's workers are started again for each epoch; persistent ones would stay."


def find(program: Program, module: Module) -> Iterator[Finding]:
    calls = [
        (call, "")
        for call in training_loaders(program, module)
        if not enclosing_loops(module, call)
    ]
    calls += [(call, "dataloader_") for call in training_arguments(module)]
    for call, prefix in calls:
        workers, name = keyword(call, f"{prefix}num_workers"), f"{prefix}persistent_workers"
        if workers is None or number(workers) == 0 or keyword(call, name):
            continue
        if dataset_may_change(program, module, call):
            fix = because("dataset_changes")
            yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)
        else:
            enabled = "True" if number(workers) else f"{operand(module, workers)} > 0"
            yield Finding(
                module, call.func, _MESSAGE, with_keywords(call, **{name: enabled}), WHOLE_STEP
            )


RULE = Rule("persistent_workers", find)
