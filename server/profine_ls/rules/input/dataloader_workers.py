"""A training loader that prepares its batches in the training process."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts, facts_of
from profine_ls.analysis.frameworks import training_arguments
from profine_ls.analysis.loaders import dataset_origins, loading_code, training_loaders
from profine_ls.analysis.models import calls_among
from profine_ls.analysis.origins import called_name, setting
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.python.syntax import (
    has_unpacking,
    is_main_guard,
    keyword,
    number,
    words_in,
)
from profine_ls.records.profile import ProfileRecord
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.input.worker_safety import (
    can_be_spawned,
    dataset_obstacle,
    unguarded_entry,
    worker_obstacle,
)
from profine_ls.rules.spelling import Spelling, quoted, spell, with_options
from profine_ls.rules.switches import place_of

_COUNT = "cpu_count()"
_MESSAGE = "Batches are prepared between steps; loader workers would prepare them meanwhile."


def find(program: Program, module: Module) -> Iterator[Finding]:
    facts = facts_of(program, module)
    yield from _from_facts(program, facts, module) if facts else _from_text(program, module)
    is_iterable = program.mentions(module, "IterableDataset", "streaming")
    if facts is not None:
        is_iterable = any(loader.iterable for loader in facts.record.loaders)
    for call in [] if is_iterable else training_arguments(module, with_unpacking=bool(facts)):
        given = keyword(call, "dataloader_num_workers")
        if (given is None or number(given) == 0) and not (facts and facts.has_gained(_COUNT)):
            unguarded = unguarded_entry(program, module, call)
            fix = _fix(module, call, "dataloader_num_workers", needs_fork=bool(unguarded))
            yield Finding(
                module, call.func, _MESSAGE, fix if facts else unguarded or fix, WHOLE_STEP
            )


def _why_absent(_: Program, facts: StepFacts) -> Reason:
    if facts.has_gained(_COUNT):
        return because("edited_since_profile")
    for loader in facts.record.loaders:
        place = place_of(facts, loader)
        if loader.workers:
            return because("has_workers", place=place, workers=loader.workers)
        return because("in_memory" if loader.in_memory else "loader_in_library", place=place)
    return because("no_loader")


def _from_facts(program: Program, facts: StepFacts, module: Module) -> Iterator[Finding]:
    for event in [] if facts.has_gained(_COUNT) else facts.events("batch"):
        loader = facts.record.loaders[event.subject or 0]
        calls = facts.building_calls(loader) if loader.direct else []
        if loader.workers or loader.in_memory or not calls or calls[-1].module is not module:
            continue
        call, (entry, start) = calls[-1].node, event.path[0]
        divides = any("get_worker_info" in words_in(f.node) for f in facts.loading_functions())
        if loader.iterable and not divides:
            fix: Fix | Reason | None = because("workers_repeat", name=loader.name)
        else:
            fix = dataset_obstacle(program, module, call)
        is_guarded = any(map(is_main_guard, entry.ancestors(start)))
        needs_fork = not (is_guarded and can_be_spawned(program, module, call))
        fix = fix or _raised(program, calls, needs_fork)
        yield Finding(module, call.func, _MESSAGE, fix, WHOLE_STEP)


def _raised(program: Program, calls: list[Located[ast.Call]], needs_fork: bool) -> Fix | Reason:
    """The count may come from a caller, through `**options`, or from the default of a flag."""
    module, loader = calls[-1]
    passing = calls[::-1] if has_unpacking(loader) else calls[-1:]
    counts = (Located(m, given) for m, call in passing if (given := keyword(call, "num_workers")))
    if (count := next(counts, None)) is None:
        return _fix(module, loader, "num_workers", needs_fork)
    default = setting(program, *count)
    if default is None or number(default.node) != 0:
        return because("own_setting", setting=ast.unparse(count.node))
    code, imports = _count(*default, needs_fork)
    fix = Fix(replacements={default.node: code}, imports=imports)
    return fix if default.module is module else fix.in_file(default.module)


def _from_text(program: Program, module: Module) -> Iterator[Finding]:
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
            reason = because("own_setting", setting=ast.unparse(given))
            yield Finding(module, given, _MESSAGE, reason, WHOLE_STEP)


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


def _fix(module: Module, call: ast.Call, name: str, needs_fork: bool = False) -> Fix:
    code, imports = _count(module, call, needs_fork)
    return with_options(module, call, **{name: code}) | Fix(imports=imports)


def _count(module: Module, at: ast.expr, needs_fork: bool) -> Spelling:
    """Where workers are spawned, as on Windows and macOS, some scripts must do without."""
    library = spell(module, "multiprocessing" if needs_fork else "os", at)
    if not needs_fork:
        return library._replace(code=f"min(8, {library.code}.{_COUNT} or 1)")
    forks = f"{library.code}.get_start_method() == {quoted(module, 'fork')}"
    return library._replace(code=f"min(8, {library.code}.{_COUNT}) if {forks} else 0")


def _no_effect(profile: ProfileRecord) -> Reason | None:
    loaders = profile.observed.loaders if profile.observed else []
    return because("had_workers") if loaders and all(x.workers for x in loaders) else None


RULE = Rule("dataloader_workers", find, _no_effect, _why_absent)
