"""Hugging Face models, where they are loaded."""

import ast

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import has_unpacking
from profine_ls.records.reasons import Reason, because


def loaded_models(module: Module) -> list[ast.Call]:
    return [
        call
        for call in module.calls_named("from_pretrained", "from_config")
        if (name := module.callee(call) or "").startswith("transformers.")
        if ("Model" in name or "For" in name) and not has_unpacking(call)
    ]


def why_weights_are_needed(program: Program, module: Module) -> Reason | None:
    asks = program.any_related(module, Module.passes_flag, "output_attentions")
    if asks or program.mentions(module, "head_mask", "attentions"):
        return because("attention_weights_used")
    return None
