"""A Hugging Face model that is held to eager attention."""

from collections.abc import Iterator

from profine_ls.analysis.python.syntax import keyword, string
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Rule, because
from profine_ls.rules.kernels.pretrained import loaded_models, why_weights_are_needed


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in loaded_models(module):
        chosen = keyword(call, "attn_implementation")
        if chosen and string(chosen) == "eager" and not why_weights_are_needed(program, module):
            message = "Eager attention is forced; left to itself, transformers uses fused kernels."
            # Gemma 2 caps its attention scores, which the fused path leaves out.
            is_capped = "gemma" in module.source.text.lower()
            fix = because("needs_eager_attention") if is_capped else Fix(removed_keywords=(chosen,))
            yield Finding(module, chosen, message, fix, WHOLE_STEP)


RULE = Rule("hf_sdpa", find)
