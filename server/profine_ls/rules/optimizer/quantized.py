"""The optimizers of bitsandbytes, in place of torch's where there is a GPU."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import may_use_gpu, on_gpu, training_arguments
from profine_ls.analysis.origins import called_name
from profine_ls.analysis.python.syntax import keyword, string
from profine_ls.rules.base import (
    WHOLE_STEP,
    Finding,
    Fix,
    Module,
    Program,
    Reason,
    because,
    with_keywords,
)
from profine_ls.rules.optimizer.adam import adam_calls, has_unusual_parameters
from profine_ls.rules.spelling import fresh_name, quoted, spell, text_of

_SHARED_KEYWORDS = {"params", "lr", "betas", "eps", "weight_decay"}


def find_replaceable(
    program: Program, module: Module, message: str, name_pattern: str, trainer_name: str
) -> Iterator[Finding]:
    for call in adam_calls(module):
        if may_use_gpu(program, module) and not program.any_related(module, has_unusual_parameters):
            fix = _fix(module, call, name_pattern.format(called_name(module, call)))
            yield Finding(module, call, message, fix, WHOLE_STEP)
    for call in on_gpu(training_arguments(module)):
        chosen = keyword(call, "optim")
        if chosen is None or (string(chosen) or "").startswith("adamw_torch"):
            torch = spell(module, "torch", call)
            otherwise = text_of(module, chosen) if chosen else quoted(module, "adamw_torch")
            test = f"{torch.code}.cuda.is_available()"
            choice = f"{quoted(module, trainer_name)} if {test} else {otherwise}"
            fix = with_keywords(call, optim=choice) | Fix(imports=torch.imports)
            yield Finding(module, call.func, message, fix, WHOLE_STEP)


def _fix(module: Module, call: ast.Call, replacement: str) -> Fix | Reason:
    for unsupported in sorted({named.arg or "" for named in call.keywords} - _SHARED_KEYWORDS):
        return because("unsupported_option", optimizer=replacement, option=unsupported)
    torch, name = spell(module, "torch", call), fresh_name(module, "optimizer_class", call)
    choice = (
        f"{name} = {text_of(module, call.func)}\n"
        f"if {torch.code}.cuda.is_available():\n"
        f"    from bitsandbytes.optim import {replacement} as {name}"
    )
    before = {module.statement_of(call): choice}
    return Fix(before=before, replacements={call.func: name}, imports=torch.imports)
