"""Loader workers that are started again for each epoch."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import training_arguments
from profine_ls.analysis.loaders import training_loaders
from profine_ls.analysis.python.syntax import keyword, number, receiver, variable, variables_written
from profine_ls.analysis.training import enclosing_loops
from profine_ls.rules.base import WHOLE_STEP, Finding, Module, Program, Rule, because, with_keywords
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
        if program.any_related(module, _changes_a_dataset):
            fix = because("dataset_changes")
            yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)
        else:
            enabled = "True" if number(workers) else f"{operand(module, workers)} > 0"
            yield Finding(
                module, call.func, _MESSAGE, with_keywords(call, **{name: enabled}), WHOLE_STEP
            )


def _changes_a_dataset(module: Module) -> bool:
    for loop in (*module.nodes(ast.For), *module.nodes(ast.While)):
        called = (receiver(node.value) for node in ast.walk(loop) if isinstance(node, ast.Expr))
        owners = [name.rpartition(".")[0] for name in variables_written(loop)]
        names = [*owners, *filter(None, map(variable, called))]
        if any(name.lower().endswith(("dataset", "_set", "_data")) for name in names):
            return True
    return False


RULE = Rule("persistent_workers", find)
