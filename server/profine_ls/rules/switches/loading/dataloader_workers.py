"""Gives workers to a loader that prepares its batches in the training process."""

from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import Loader, loaders_in, takes_whole_batches
from profine_ls.analysis.python.syntax import has_unpacking, keyword, variable
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.own_switches import switched_option, why_not_switched
from profine_ls.rules.spelling import with_options
from profine_ls.rules.switches.loading.worker_safety import dataset_obstacle
from profine_ls.rules.worker_count import WorkerCount, waiting_share
from profine_ls.source.statements import words_in

_MIN_WAITING = 0.1  # A loader that has workers gets more only above this share of the step.
_MESSAGE = "Batches are prepared between steps; loader workers would prepare them meanwhile."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loader in loaders_in(facts, module):
        call, seen, count = loader.call, loader.seen, WorkerCount(facts, loader.seen)
        if seen.in_memory or takes_whole_batches(call):
            continue
        if not seen.workers:
            if fix := _why_unsafe(facts, loader) or _raised(facts, loader, count):
                yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)
        elif (
            seen.samples
            and count.here > seen.workers
            and waiting_share(facts.profile) > _MIN_WAITING
        ):
            where, old = (facts.program, module, call), [seen.workers]
            if fix := switched_option(*where, "num_workers", old, count.here, count.code):
                message = (
                    f"The step waits for its loader workers; about {count.here} would keep up."
                )
                yield Finding(module, call.func, message, fix, WHOLE_STEP)


def _why_unsafe(facts: StepFacts, loader: Loader) -> Reason | None:
    code = (function for _, function in facts.loading_functions())
    if loader.seen.iterable and "get_worker_info" not in words_in(*code):
        return because("workers_repeat", name=loader.seen.name)
    return dataset_obstacle(facts, loader)


def _raised(facts: StepFacts, loader: Loader, count: WorkerCount) -> Fix | Reason | None:
    """Raise the worker count where it is set: in a caller, `**options`, a flag or a file."""
    where, call = loader.module, loader.call
    for caller in reversed(facts.building_calls(loader.seen)[:-1]):
        given = keyword(call, "num_workers")
        is_passed_on = variable(given) == "num_workers" if given else has_unpacking(call)
        if is_passed_on and keyword(caller.node, "num_workers"):
            where, call = caller
    if own := switched_option(
        facts.program, where, call, "num_workers", [0], count.here, count.code
    ):
        return own.in_file(where) if isinstance(own, Fix) and where is not loader.module else own
    if given := keyword(call, "num_workers"):
        return why_not_switched(facts, given)
    code, imports = count.code(loader.module, loader.call)
    return with_options(loader.module, loader.call, num_workers=code) | Fix(imports=imports)


def _why_not(facts: StepFacts) -> Reason | None:
    loaders = facts.record.loaders
    if any(facts.is_new(*found) for found in facts.uses("cpu_count")):
        return because("edited_since_profile")
    if not loaders:
        return because("no_loader")
    if all(loader.in_memory for loader in loaders):
        return because("in_memory", place=facts.place_of(loaders[0]))
    if all(loader.workers for loader in loaders) and waiting_share(facts.profile) <= _MIN_WAITING:
        return because("has_workers", place=facts.place_of(loaders[0]), workers=loaders[0].workers)
    if any(loader.direct or not loader.iterable for loader in loaders):
        return None
    return because("workers_repeat", name=loaders[0].name)


RULES = [Rule("dataloader_workers", find, _why_not)]
