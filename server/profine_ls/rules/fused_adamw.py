"""Adam or AdamW without its fused kernel."""

import ast
import re
from collections.abc import Iterator

from profine_ls.reading.module import Module
from profine_ls.reading.program import Program
from profine_ls.reading.syntax import (
    has_unpacking,
    keyword,
    last_name,
    lines_of,
    method_name,
    names_in,
)
from profine_ls.reading.training import stepped_optimizer
from profine_ls.rules.base import Finding, Fix, Rule

_OPTIMIZERS = {f"torch.optim.{name}" for name in ("Adam", "AdamW", "adam.Adam", "adamw.AdamW")}
_IMPLEMENTATION_CHOICES = ("fused", "foreach", "differentiable")
_COMPLEX = re.compile(r"torch\.(cfloat|cdouble|chalf|complex\d*|view_as_complex|polar)")


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in module.nodes(ast.Call):
        if module.callee(call) not in _OPTIMIZERS or has_unpacking(call):
            continue
        if any(keyword(call, choice) for choice in _IMPLEMENTATION_CHOICES):
            continue
        if not program.any_related(module, _has_unsupported_parameters):
            name = (module.callee(call) or "").rpartition(".")[2]
            message = f"{name} passes over each parameter many times; its fused form does so once."
            steps = _step_lines(program, module, call)
            yield Finding(module, call, message, _fix(program, module, call), steps)


def _has_unsupported_parameters(module: Module) -> bool:
    names = (module.qualified(node) or "" for node in module.nodes(ast.Attribute))
    is_complex = any(map(_COMPLEX.fullmatch, names))
    return is_complex or module.passes_flag("sparse") or module.imports_library("torch_xla")


def _fix(program: Program, module: Module, call: ast.Call) -> Fix | str:
    if program.any_related(module, _lightning_clips_gradients):
        return "Lightning refuses to clip the gradients of a fused optimizer in mixed precision"
    owners = names_in(call.args[0]) if call.args else set()
    function = module.function_of(call)
    for move in module.nodes(ast.Call):
        if method_name(move) in ("to", "cuda") and isinstance(move.func, ast.Attribute):
            is_later = move.lineno > call.lineno and module.function_of(move) is function
            if is_later and ast.unparse(move.func.value) in owners:
                return f"the parameters reach their device only on line {move.lineno}"
    return Fix(new_keywords={call: "fused=True"})


def _lightning_clips_gradients(module: Module) -> bool:
    calls = module.nodes(ast.Call)
    return any(keyword(call, "gradient_clip_val") and keyword(call, "precision") for call in calls)


def _step_lines(program: Program, module: Module, call: ast.Call) -> frozenset[tuple[str, int]]:
    """Where this optimizer steps; failing that, where any does."""
    statement = module.statement_of(call)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    names = {last_name(target) for target in targets}
    steps = [site for site in program.calls() if method_name(site.node) == "step"]
    own = [
        (where, step)
        for where, step in steps
        if isinstance(step.func, ast.Attribute)
        and names & {last_name(node) for node in (step.func.value, *step.args[:1])} - {""}
    ]
    chosen = own or [(where, step) for where, step in steps if stepped_optimizer(step)]
    return frozenset((where.path, line) for where, step in chosen for line in lines_of(step))


RULE = Rule("fused_adamw", find)
