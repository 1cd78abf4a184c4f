"""Finds rows that are padded to a fixed length, however short those of a batch are."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import loaders_in
from profine_ls.analysis.python.syntax import argument, has_unpacking, keyword, names_in
from profine_ls.probe.wire.facts import LoaderFacts
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Reason,
    Rule,
    because,
    with_keywords,
)
from profine_ls.rules.spelling import defined_above, spell, spell_member, text_of

_MIN_PADDING = 0.2
_NAME = "pad_to_longest"
_FUNCTION = '''def pad_to_longest(samples, collate={collate}):
    """Drops the last columns of a batch, where every row has only padding."""
    batch = collate(samples)
    used = batch["attention_mask"].bool()
    if "labels" in batch and batch["labels"].shape == used.shape:
        used = used | (batch["labels"] != -100)
    length = int(used.any(0).cumsum(0).argmax()) + 1
    for name in ("input_ids", "attention_mask", "token_type_ids", "labels"):
        if name in batch and batch[name].shape == used.shape:
            batch[name] = batch[name][:, :length].contiguous()
    return batch'''


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    padded = [seen for seen in facts.record.loaders if _padding_of(seen) >= _MIN_PADDING]
    calls = [loader.call for loader in loaders_in(facts, module) if loader.seen in padded]
    trainers = [call for call in module.nodes(ast.Call) if keyword(call, "train_dataset")]
    calls += trainers if any(not seen.direct for seen in padded) else []
    for call in calls[:1]:
        if _NAME not in names_in(call):  # It was not edited since the run.
            share = max(map(_padding_of, padded))
            message = (
                f"About {share:.0%} of each row is padding; a batch needs only its longest row."
            )
            yield Finding(
                module, call.func, message, _fix(module, call, call in trainers), WHOLE_STEP
            )


def _padding_of(loader: LoaderFacts) -> float:
    return (loader.samples.padding if loader.samples else None) or 0.0


def _fix(module: Module, call: ast.Call, is_trainer: bool) -> Fix | Reason:
    if has_unpacking(call):
        return because("own_collation")
    given = argument(call, 2, "data_collator") if is_trainer else keyword(call, "collate_fn")
    usual = (
        "transformers.default_data_collator" if is_trainer else "torch.utils.data.default_collate"
    )
    first = next(statement for statement in module.tree.body if module.is_within(call, statement))
    if given is None:
        collate = spell_member(module, usual, first)
        fix = with_keywords(call, **{"data_collator" if is_trainer else "collate_fn": _NAME})
        function = _FUNCTION.format(collate=collate.code)
        return fix | defined_above(module, call, function) | Fix(imports=collate.imports)
    functools = spell(module, "functools", call)
    wrapped = f"{functools.code}.partial({_NAME}, collate={text_of(module, given)})"
    function = _FUNCTION.replace("={collate}", "")
    return Fix(replacements={given: wrapped}, imports=functools.imports) | defined_above(
        module, call, function
    )


RULES = [Rule("pad_to_longest", find)]
