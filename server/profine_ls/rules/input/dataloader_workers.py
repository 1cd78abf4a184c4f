"""A training loader that prepares its batches in the training process."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.frameworks import training_arguments
from profine_ls.analysis.loaders import (
    dataset_origins,
    loading_code,
    takes_whole_batches,
    training_loaders,
)
from profine_ls.analysis.models import calls_among
from profine_ls.analysis.origins import called_name, setting
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import (
    has_unpacking,
    is_main_guard,
    keyword,
    number,
    variable,
    words_in,
)
from profine_ls.probe.wire.facts import LoaderFacts
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.input.worker_count import CORES, WorkerCount, waiting_share
from profine_ls.rules.input.worker_safety import (
    can_be_spawned,
    dataset_obstacle,
    unguarded_entry,
    worker_obstacle,
)
from profine_ls.rules.own_switches import switched_option
from profine_ls.rules.spelling import with_options
from profine_ls.rules.switches import place_of

_MIN_WAITING = 0.1  # of the step, for a loader that has workers to get more
_QUICK = "FloatTensor LongTensor as_tensor float from_numpy int len long tensor zeros".split()
_IN_TRAINER = "dataloader_num_workers"
_MESSAGE = "Batches are prepared between steps; loader workers would prepare them meanwhile."


def find(program: Program, module: Module) -> Iterator[Finding]:
    facts = facts_of(program, module)
    yield from _from_facts(program, facts, module) if facts else _from_text(program, module)
    is_iterable = program.mentions(module, "IterableDataset", "streaming")
    if facts is not None:
        is_iterable = any(loader.iterable for loader in facts.record.loaders)
    for call in [] if is_iterable else training_arguments(module, with_unpacking=bool(facts)):
        given = keyword(call, _IN_TRAINER)
        if facts and (facts.has_gained(CORES) or any(x.workers for x in facts.record.loaders)):
            continue
        unguarded = unguarded_entry(program, module, call)
        count = WorkerCount(
            program, next(iter(facts.record.loaders), None) if facts else None, bool(unguarded)
        )
        own = switched_option(program, module, call, _IN_TRAINER, [0], count.here, count.code)
        if given is None or number(given) == 0 or (facts and own):
            fix = own if facts and own else _fix(module, call, _IN_TRAINER, count)
            fix = fix if facts else unguarded or fix
            # Text is mostly tokenized before the training.
            is_minor = facts is None and program.mentions(module, "AutoTokenizer", "tokenizer")
            yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP, is_minor)


def _why_absent(_: Program, facts: StepFacts) -> Reason:
    if facts.has_gained(CORES):
        return because("edited_since_profile")
    for loader in facts.record.loaders:
        place = place_of(facts, loader)
        if loader.workers:
            return because("has_workers", place=place, workers=loader.workers)
        return because("in_memory" if loader.in_memory else "loader_in_library", place=place)
    return because("no_loader")


def _from_facts(program: Program, facts: StepFacts, module: Module) -> Iterator[Finding]:
    for event in [] if facts.has_gained(CORES) else facts.events("batch"):
        loader = facts.record.loaders[event.subject or 0]
        calls = facts.building_calls(loader) if loader.direct else []
        if loader.in_memory or not calls or calls[-1].module is not module:
            continue
        if loader.workers:
            yield from _more_workers(program, calls[-1], loader)
            continue
        call, (entry, start) = calls[-1].node, event.path[0]
        if takes_whole_batches(call):  # since the run
            continue
        divides = any("get_worker_info" in words_in(f.node) for f in facts.loading_functions())
        if loader.iterable and not divides:
            fix: Fix | Reason | None = because("workers_repeat", name=loader.name)
        else:
            fix = dataset_obstacle(program, module, call)
        is_guarded = any(map(is_main_guard, entry.ancestors(start)))
        needs_fork = not (is_guarded and can_be_spawned(program, module, call))
        fix = fix or _raised(program, calls, WorkerCount(program, loader, needs_fork))
        yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)


def _more_workers(
    program: Program, built: Located[ast.Call], loader: LoaderFacts
) -> Iterator[Finding]:
    count = WorkerCount(program, loader)
    if (
        loader.samples
        and count.here > loader.workers
        and waiting_share(program.profile) > _MIN_WAITING
    ):
        old = [loader.workers]
        if fix := switched_option(program, *built, "num_workers", old, count.here, count.code):
            message = f"The step waits for its loader workers; about {count.here} would keep up."
            yield Finding(built.module, built.node.func, message, fix, WHOLE_STEP)


def _raised(program: Program, calls: list[Located[ast.Call]], count: WorkerCount) -> Fix | Reason:
    """The count may come from a caller, through `**options`, from a flag or from a file."""
    module, loader = calls[-1]
    where, call = calls[-1]
    for caller in reversed(calls[:-1]):
        given = keyword(call, "num_workers")
        is_passed_on = variable(given) == "num_workers" if given else has_unpacking(call)
        if is_passed_on and keyword(caller.node, "num_workers"):
            where, call = caller
    own = switched_option(program, where, call, "num_workers", [0], count.here, count.code)
    if own is None and (given := keyword(call, "num_workers")):
        return because("own_setting", setting=ast.unparse(given))
    if isinstance(own, Fix) and where is not module:
        return own.in_file(where)
    return own or _fix(module, loader, "num_workers", count)


def _from_text(program: Program, module: Module) -> Iterator[Finding]:
    for loader in training_loaders(program, module):
        given = keyword(loader, "num_workers")
        if takes_whole_batches(loader) or _is_in_memory(program, module, loader):
            continue
        is_minor = _only_indexes(program, module, loader)
        if given is None or number(given) == 0:
            fix = worker_obstacle(program, module, loader) or _fix(
                module, loader, "num_workers", WorkerCount(program)
            )
            yield Finding(module, loader.func, _MESSAGE, fix, WHOLE_STEP, is_minor)
        elif _is_zero(program, module, given):
            reason = because("own_setting", setting=ast.unparse(given))
            yield Finding(module, given, _MESSAGE, reason, WHOLE_STEP, is_minor)


def _only_indexes(program: Program, module: Module, loader: ast.Call) -> bool:
    code = loading_code(program, module, loader)
    return bool(code) and all(
        isinstance(where.statement_of(call), ast.Raise) or called_name(where, call) in _QUICK
        for where, call in calls_among(code)
    )


def _is_in_memory(program: Program, module: Module, loader: ast.Call) -> bool:
    """Sending a slice of a tensor from a worker costs more than taking it."""
    return any(
        isinstance(origin, ast.List | ast.ListComp)
        or (
            isinstance(origin, ast.Call)
            and called_name(where, origin) in ("TensorDataset", "list", "range")
        )
        for where, origin in dataset_origins(program, module, loader)
    )


def _is_zero(program: Program, module: Module, workers: ast.expr) -> bool:
    if (observed := program.profile and program.profile.observed) and observed.loaders:
        return not any(loader.workers for loader in observed.loaders)
    found = setting(program, module, workers)
    return found is not None and number(found.node) == 0


def _fix(module: Module, call: ast.Call, name: str, count: WorkerCount) -> Fix:
    code, imports = count.code(module, call)
    return with_options(module, call, **{name: code}) | Fix(imports=imports)


def _no_effect(profile: ProfileRecord) -> Reason | None:
    loaders = profile.observed.loaders if profile.observed else []
    keeps_up = all(x.workers for x in loaders) and waiting_share(profile) <= _MIN_WAITING
    return because("had_workers") if loaders and keeps_up else None


RULE = Rule("dataloader_workers", find, _no_effect, _why_absent)
