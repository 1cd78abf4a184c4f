"""Finds the loaders that fed a run, and the code of their datasets."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import Seen, StepFacts
from profine_ls.analysis.origins import origins
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import argument, keyword, last_name
from profine_ls.probe.wire.facts import EventKind, LoaderFacts

_DATASET_METHODS = ("__getitem__", "__getitems__", "__iter__")


class Loader(NamedTuple):
    module: Module
    call: ast.Call  # This is the project's own call of DataLoader.
    seen: LoaderFacts
    number: int  # Events refer to the loader by this number.


def loaders_in(facts: StepFacts, module: Module | None = None) -> list[Loader]:
    """Return one loader for each call of DataLoader that fed the run, in one file or in all."""
    fed = {event.subject for event in facts.events("batch")}
    found = {
        call: Loader(where, call, seen, number)
        for number, seen in reversed(list(enumerate(facts.record.loaders)))
        for where, call in facts.building_calls(seen)[-1:]
        if seen.direct and number in fed and module in (None, where)
    }
    return sorted(found.values(), key=lambda loader: loader.number)


def takes_whole_batches(loader: ast.Call) -> bool:
    """Tell whether the loader fetches a batch with one index, as Profine's edits make it do."""
    return last_name(keyword(loader, "collate_fn") or loader) == "__getitem__"


def dataset_class(facts: StepFacts, seen: LoaderFacts) -> Located[ast.ClassDef] | None:
    modules = (module for module in facts.modules if seen.defined_in in (None, module.path))
    classes = (Located(m, node) for m in modules for node in m.nodes(ast.ClassDef))
    return next((found for found in classes if found.node.name == seen.name), None)


def dataset_method(facts: StepFacts, seen: LoaderFacts, name: str) -> Located[Function] | None:
    owner = dataset_class(facts, seen)
    return facts.program.method(*owner, name) if owner else None


def loading_code(facts: StepFacts, loader: Loader) -> list[Located[ast.AST]]:
    """Return the project's functions that run for each batch, also in unrecorded workers."""
    roots: list[Located[ast.AST] | None] = [*facts.loading_functions()]
    roots += [dataset_method(facts, loader.seen, name) for name in _DATASET_METHODS]
    if collate := keyword(loader.call, "collate_fn"):
        module = loader.module
        roots.append(facts.program.definition(module, collate) or Located(module, collate))
    graph = facts.program.analysis(CallGraph)
    return list(dict.fromkeys(found for root in roots if root for found in graph.reached(*root)))


def building_code(facts: StepFacts, loader: Loader) -> Iterator[Located[ast.AST]]:
    """Yield the dataset's constructor, and the expressions that make it and its arguments."""
    yield from filter(None, [dataset_method(facts, loader.seen, "__init__")])
    for where, origin in dataset_origins(facts, loader):
        yield Located(where, origin)
        for given in ast.walk(origin):
            if isinstance(given, ast.Name):
                yield from facts.program.values(where, given) or []


def dataset_origins(facts: StepFacts, loader: Loader) -> list[Located[ast.expr]]:
    dataset = argument(loader.call, 0, "dataset")
    return origins(facts.program, loader.module, dataset) if dataset else []


def events_of(facts: StepFacts, loader: Loader, kind: EventKind) -> list[Seen]:
    return [event for event in facts.events(kind) if event.subject == loader.number]
