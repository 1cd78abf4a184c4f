"""A training loader that prepares its batches in the training process."""

import ast
from collections.abc import Iterator

from profine_ls.reading.frameworks import training_arguments
from profine_ls.reading.loaders import dataset_origins, loading_code, training_loaders
from profine_ls.reading.models import calls_among
from profine_ls.reading.module import Module
from profine_ls.reading.origins import called_name, setting
from profine_ls.reading.program import Program
from profine_ls.reading.syntax import keyword, number
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule, with_keywords
from profine_ls.rules.input.worker_safety import unguarded_entry, worker_obstacle
from profine_ls.rules.spelling import spell

_MESSAGE = "Batches are prepared between steps; loader workers would prepare them meanwhile."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for loader in training_loaders(program, module):
        given = keyword(loader, "num_workers")
        if _is_in_memory(program, module, loader):
            continue
        if given is None or number(given) == 0:
            fix = worker_obstacle(program, module, loader) or _fix(module, loader, "num_workers")
            code = loading_code(program, module, loader)
            only_indexes = bool(code) and not calls_among(code)
            yield Finding(module, loader.func, _MESSAGE, fix, WHOLE_STEP, marginal=only_indexes)
        elif _is_zero(program, module, given):
            reason = f"`{ast.unparse(given)}` is the script's own setting; raise it"
            yield Finding(module, given, _MESSAGE, reason, WHOLE_STEP)
    for call in training_arguments(module):
        given = keyword(call, "dataloader_num_workers")
        if (given is None or number(given) == 0) and not program.mentions(
            module, "IterableDataset", "streaming"
        ):
            fix = unguarded_entry(program, module, call) or _fix(
                module, call, "dataloader_num_workers"
            )
            yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)


def _is_in_memory(program: Program, module: Module, loader: ast.Call) -> bool:
    """Sending a slice of a tensor from a worker costs more than taking it."""
    return any(
        isinstance(origin, ast.List | ast.ListComp)
        or (
            isinstance(origin, ast.Call) and called_name(where, origin) in ("TensorDataset", "list")
        )
        for where, origin in dataset_origins(program, module, loader)
    )


def _is_zero(program: Program, module: Module, workers: ast.expr) -> bool:
    if (observed := program.profile and program.profile.observed) and observed.loaders:
        return not any(loader.workers for loader in observed.loaders)
    found = setting(program, module, workers)
    return found is not None and number(found.node) == 0


def _fix(module: Module, call: ast.Call, name: str) -> Fix:
    os = spell(module, "os", call)
    return with_keywords(call, **{name: f"min(8, {os.code}.cpu_count() or 1)"}) | Fix(
        imports=os.imports
    )


def _no_effect(profile: ProfileRecord) -> str | None:
    loaders = profile.observed.loaders if profile.observed else []
    return (
        "the loaders already had workers" if loaders and all(x.workers for x in loaders) else None
    )


RULE = Rule("dataloader_workers", find, _no_effect)
