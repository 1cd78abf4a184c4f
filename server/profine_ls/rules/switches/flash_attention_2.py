"""Finds a Hugging Face model that could use the flash-attn package."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.syntax import keyword, string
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
from profine_ls.rules.lints.hf_sdpa import loaded_models, why_weights_are_needed
from profine_ls.rules.spelling import quoted, spell_member, text_of


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    for call in loaded_models(module):
        chosen = keyword(call, "attn_implementation")
        if chosen is None or string(chosen) in ("eager", "sdpa"):
            message = "FlashAttention 2 skips padding, and can beat SDPA on long sequences."
            fix = why_weights_are_needed(facts.program) or _fix(module, call, chosen)
            yield Finding(module, call.func, message, fix, WHOLE_STEP)


def _fix(module: Module, call: ast.Call, chosen: ast.expr | None) -> Fix | Reason:
    dtype = keyword(call, "dtype") or keyword(call, "torch_dtype")
    if dtype is None or "float16" not in ast.unparse(dtype):
        return because("needs_half_model")
    test = spell_member(module, "transformers.utils.is_flash_attn_2_available", call)
    otherwise = text_of(module, chosen) if chosen else "None"
    choice = f"{quoted(module, 'flash_attention_2')} if {test.code}() else {otherwise}"
    return with_keywords(call, attn_implementation=choice) | Fix(imports=test.imports)


RULES = [Rule("flash_attention_2", find)]
