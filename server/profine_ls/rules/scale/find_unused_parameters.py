"""DDP searching for unused parameters in a model whose every step uses the same ones.

A trial shows whether those are all of them. It could not show a branch that is taken later.
"""

import ast
from collections.abc import Iterator

from profine_ls.analysis.frameworks import lightning_trainers, training_arguments
from profine_ls.analysis.models import class_made_by
from profine_ls.analysis.origins import origins
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Located, Program
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Rule
from profine_ls.rules.spelling import quoted

_MESSAGE = "DDP searches for unused parameters on every step, which is waste if there are none."
_MAX_DEPTH = 8
_BRANCHES = ast.If | ast.IfExp | ast.For | ast.While | ast.Try | ast.Match


def find(program: Program, module: Module) -> Iterator[Finding]:
    for model, given, fix in _searches(module):
        if model is not None and _is_straight(program, module, model, 0):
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


def _is_straight(program: Program, module: Module, model: ast.expr, depth: int) -> bool:
    made = origins(program, module, model) if depth < _MAX_DEPTH else []
    return bool(made) and all(_makes_straight(program, *origin, depth + 1) for origin in made)


def _makes_straight(program: Program, module: Module, made: ast.expr, depth: int) -> bool:
    if owner := class_made_by(program, module, made):
        return _is_straight_class(program, owner, depth)
    callee = module.callee(made) or ""
    if not isinstance(made, ast.Call) or not callee.startswith("torch.nn.") or "Module" in callee:
        return False
    layers = made.args if callee.endswith("Sequential") else []
    return all(_is_straight(program, module, layer, depth) for layer in layers)


def _is_straight_class(program: Program, owner: Located[ast.ClassDef], depth: int) -> bool:
    """It has no branch, and one result, of which a loss cannot leave out a part."""
    module, node = owner
    run = program.method(*owner, "training_step") or program.method(*owner, "forward")
    if run is None or len(program.lineage(*owner)) > 1:
        return False
    result = getattr(run.node.body[-1], "value", None)
    inner = list(ast.walk(node))
    if isinstance(result, ast.Tuple | ast.Dict | ast.List) or any(
        isinstance(each, _BRANCHES) for each in inner
    ):
        return False
    stores = (n for n in inner if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    parts = (module.assigned_value(store) for store in stores if syntax.self_attribute(store))
    return all(
        isinstance(part, ast.Constant) or (part and _is_straight(program, module, part, depth))
        for part in parts
    )


RULE = Rule("find_unused_parameters", find)
