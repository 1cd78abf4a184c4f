"""Finds loader workers that are started again for each epoch."""

from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import loaders_in
from profine_ls.analysis.python.loops import enclosing_loops
from profine_ls.analysis.python.syntax import keyword, number
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Rule, because
from profine_ls.rules.spelling import operand, sets_option, with_options
from profine_ls.rules.switches.loading.worker_safety import dataset_may_change

_MESSAGE = "The loader's workers are started again for each epoch; persistent ones would stay."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loader in loaders_in(facts, module):
        call, workers = loader.call, keyword(loader.call, "num_workers")
        if not (workers and loader.seen.workers) or enclosing_loops(module, call):
            continue
        if not sets_option(call, "persistent_workers"):
            enabled = "True" if number(workers) else f"{operand(module, workers)} > 0"
            changes = dataset_may_change(facts, loader)
            fix = (
                because("dataset_changes")
                if changes
                else with_options(module, call, persistent_workers=enabled)
            )
            yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)


RULES = [Rule("persistent_workers", find)]
