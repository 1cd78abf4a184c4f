"""Finds a loader that takes tensors apart into rows, only to stack the rows again."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import Loader, dataset_method, loaders_in
from profine_ls.analysis.python.syntax import argument, keyword, variable
from profine_ls.probe.wire.facts import LoaderFacts
from profine_ls.rules.base import Finding, Fix, Module, Reason, Rule, all_of, because
from profine_ls.rules.spelling import fresh_name, text_of
from profine_ls.rules.step.data.frame_rows import as_arrays, row_reads
from profine_ls.rules.step.data.whole_batches import (
    by_whole_batches,
    gives_whole_batches,
    loading_lines,
    stands_alone,
)

_MIN_BATCH = 8
_MESSAGE = "The loader indexes each row and stacks them; one index could take the whole batch."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loader in loaders_in(facts, module):
        call, seen, dataset = loader.call, loader.seen, argument(loader.call, 0, "dataset")
        if dataset is None or (seen.batch_size or 0) < _MIN_BATCH or keyword(call, "collate_fn"):
            continue
        if seen.collator == "default_collate" and (change := _to_take_batches(facts, seen)):
            fix = all_of(_fix(facts, loader, dataset), change)
            yield Finding(module, call.func, _MESSAGE, fix, loading_lines(facts, loader))


def _to_take_batches(facts: StepFacts, seen: LoaderFacts) -> Fix | Reason | None:
    """Return what the dataset needs to take a list of indices as well as one, or None."""
    getter = dataset_method(facts, seen, "__getitem__")
    if seen.samples and seen.samples.takes_batches and not (getter and row_reads(getter.node)):
        return Fix()
    if (
        getter is None
        or len(getter.node.args.args) != 2
        or not gives_whole_batches(facts.program, *getter)
    ):
        return None
    arrays = as_arrays(facts.program, *getter) if row_reads(getter.node) else Fix()
    return arrays.in_file(getter.module) if isinstance(arrays, Fix) else arrays


def _fix(facts: StepFacts, loader: Loader, dataset: ast.expr) -> Fix | Reason:
    module, call = loader.module, loader.call
    if name := variable(dataset):
        return by_whole_batches(facts, loader, dataset, name)
    if not stands_alone(module, call):
        return because("loader_in_expression")
    name = fresh_name(module, "rows", call)
    named = Fix(before={module.statement_of(call): f"{name} = {text_of(module, dataset)}"})
    return all_of(named, by_whole_batches(facts, loader, dataset, name))


RULES = [Rule("index_whole_batches", find)]
