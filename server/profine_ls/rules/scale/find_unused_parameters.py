"""DDP searching for unused parameters in a model that has none."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import lightning_trainers, training_arguments
from profine_ls.analysis.models import class_made_by
from profine_ls.analysis.origins import origins
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule
from profine_ls.rules.spelling import quoted

_MESSAGE = (
    "DDP searches the graph for unused parameters on every step, but this model uses them all."
)
_MAX_DEPTH = 8
_CUTS_THE_GRAPH = {"detach", "no_grad", "data", "requires_grad", "requires_grad_"}


def find(program: Program, module: Module) -> Iterator[Finding]:
    for model, given, fix in _searches(module):
        if model is not None and _uses_all(program, module, model, 0):
            yield Finding(module, given, _MESSAGE, fix, WHOLE_STEP)


def _searches(module: Module) -> Iterator[tuple[ast.expr | None, ast.expr, Fix]]:
    for call in module.calls_named("DistributedDataParallel"):
        if (given := syntax.keyword(call, "find_unused_parameters")) and syntax.is_constant(
            given, True
        ):
            yield syntax.argument(call, 0, "module"), given, Fix(removed_keywords=(given,))
    for call in lightning_trainers(module):
        if (given := syntax.keyword(call, "strategy")) and syntax.string(
            given
        ) == "ddp_find_unused_parameters_true":
            for fit in module.calls_named("fit")[:1]:
                yield (
                    syntax.argument(fit, 0, "model"),
                    given,
                    Fix(replacements={given: quoted(module, "ddp")}),
                )
    for call in training_arguments(module):
        if (given := syntax.keyword(call, "ddp_find_unused_parameters")) and syntax.is_constant(
            given, True
        ):
            for trainer in module.calls_named("Trainer")[:1]:
                yield (
                    syntax.argument(trainer, 0, "model"),
                    given,
                    Fix(replacements={given: "False"}),
                )


def _uses_all(program: Program, module: Module, model: ast.expr, depth: int) -> bool:
    made = origins(program, module, model) if depth < _MAX_DEPTH else []
    return bool(made) and all(_is_fully_used(program, *origin, depth + 1) for origin in made)


def _is_fully_used(program: Program, module: Module, made: ast.expr, depth: int) -> bool:
    if owner := class_made_by(program, module, made):
        return _runs_every_part(program, owner, depth)
    callee = module.callee(made) or ""
    if not isinstance(made, ast.Call) or not callee.startswith("torch.nn.") or "Module" in callee:
        return False
    layers = made.args if callee.endswith("Sequential") else []
    return all(_uses_all(program, module, layer, depth) for layer in layers)


def _runs_every_part(program: Program, owner: Located[ast.ClassDef], depth: int) -> bool:
    """Straight-line code with a single result, which every layer feeds."""
    module, node = owner
    run = program.method(*owner, "training_step") or program.method(*owner, "forward")
    if run is None or len(program.lineage(*owner)) > 1 or syntax.words_in(node) & _CUTS_THE_GRAPH:
        return False
    live = _live_variables(run.node)
    forward = program.method(*owner, "forward")
    if forward and any(
        isinstance(c.func, ast.Name) and c.func.id == "self" for c in syntax.calls_in(run.node)
    ):
        live |= _live_variables(forward.node)
    stores = (
        n for n in ast.walk(node) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)
    )
    parts = {f"self.{n.attr}": module.assigned_value(n) for n in stores if syntax.self_attribute(n)}
    return bool(live) and all(
        isinstance(value, ast.Constant)
        or (value is not None and name in live and _uses_all(program, module, value, depth))
        for name, value in parts.items()
    )


def _live_variables(function: Function) -> set[str]:
    *body, last = function.body
    branches = any(
        isinstance(n, ast.If | ast.IfExp | ast.For | ast.While | ast.Try)
        for n in ast.walk(function)
    )
    if (
        branches
        or not isinstance(last, ast.Return)
        or isinstance(last.value, ast.Tuple | ast.Dict | ast.List)
    ):
        return set()
    live = syntax.variables_read(last)
    for statement in reversed(body):
        written = syntax.variables_written(statement)
        if written & live:
            live = (
                live - written if isinstance(statement, ast.Assign) else live
            ) | syntax.variables_read(statement)
    return live


RULE = Rule("find_unused_parameters", find)
