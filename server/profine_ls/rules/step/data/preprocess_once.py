"""Finds a dataset that computes the same samples again in every epoch."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import Loader, dataset_method, loaders_in, takes_whole_batches
from profine_ls.analysis.python.syntax import argument, keyword, variable
from profine_ls.rules.base import Finding, Fix, Module, Reason, Rule, all_of, because
from profine_ls.rules.spelling import fresh_name, spell_member, text_of
from profine_ls.rules.step.data.preparing import may_draw, why_not_prepared
from profine_ls.rules.step.data.whole_batches import by_whole_batches, loading_lines, stands_alone

_MESSAGE = "Each epoch computes these samples again, with the same result. Once would do."
_MIN_SAMPLE_MS = 0.02  # Below this, the dataset only looks its samples up.


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for loader in loaders_in(facts, module):
        call, seen = loader.call, loader.seen
        samples, dataset = seen.samples, argument(call, 0, "dataset")
        if not (samples and dataset and samples.repeatable) or samples.ms < _MIN_SAMPLE_MS:
            continue
        if seen.in_memory or takes_whole_batches(call) or samples.takes_batches:
            continue
        getter = dataset_method(facts, seen, "__getitem__")
        reached = facts.program.analysis(CallGraph).reached(*getter) if getter else []
        if any(may_draw(*code) for code in reached):
            continue
        seconds, size = samples.count * samples.ms / 1000, samples.count * samples.size
        obstacle = why_not_prepared(facts, loader, seconds, size)
        if obstacle is None and not (samples.is_row and seen.collator == "default_collate"):
            obstacle = because("samples_are_not_rows")
        fix = obstacle or _fix(facts, loader, dataset)
        yield Finding(
            module, call.func, _MESSAGE, fix, loading_lines(facts, loader), setup_s=seconds
        )


def _fix(facts: StepFacts, loader: Loader, dataset: ast.expr) -> Fix | Reason:
    module, call = loader.module, loader.call
    if not stands_alone(module, call) or keyword(call, "collate_fn"):
        return because("loader_in_expression")
    source, lines = variable(dataset), []
    if source is None:
        source = fresh_name(module, "source", call)
        lines.append(f"{source} = {text_of(module, dataset)}")
    samples, table, index = (fresh_name(module, n, call) for n in ("samples", "prepared", "index"))
    rows = spell_member(module, "torch.utils.data.TensorDataset", call)
    collate = spell_member(module, "torch.utils.data.default_collate", call)
    lines += [
        f"{samples} = ({source}[{index}] for {index} in range(len({source})))",
        f"{table} = {rows.code}(*{collate.code}(list({samples})))",
    ]
    prepared = Fix(
        before={module.statement_of(call): "\n".join(lines)},
        imports=(*rows.imports, *collate.imports),
    )
    return all_of(prepared, by_whole_batches(facts, loader, dataset, table))


RULES = [Rule("preprocess_once", find)]
