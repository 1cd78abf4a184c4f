"""Finds a Hugging Face model that is held to eager attention."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import has_unpacking, is_constant, keyword, string
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Lint, Module, Program, Reason, because

_MESSAGE = "Eager attention is forced; left to itself, transformers uses fused kernels."


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in loaded_models(module):
        chosen = keyword(call, "attn_implementation")
        if chosen and string(chosen) == "eager" and not why_weights_are_needed(program):
            # Some models, such as Gemma 2, compute something that the fused path leaves out.
            fix = Fix(removed_keywords=(chosen,))
            yield Finding(module, chosen, _MESSAGE, fix, WHOLE_STEP, needs_proof=True)


def loaded_models(module: Module) -> list[ast.Call]:
    return [
        call
        for call in module.calls_named("from_pretrained", "from_config")
        if (name := module.callee(call) or "").startswith("transformers.")
        if ("Model" in name or "For" in name) and not has_unpacking(call)
    ]


def why_weights_are_needed(program: Program) -> Reason | None:
    uses = program.uses("output_attentions", "head_mask", "attentions")
    asks = not all(is_constant(node, False) for _, node in uses)
    return because("attention_weights_used") if asks else None


RULES = [Lint("hf_sdpa", find)]
