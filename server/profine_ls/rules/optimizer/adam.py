"""Where a script makes Adam or AdamW, and where that steps."""

import ast

from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.program import Located, Program
from profine_ls.analysis.training import stepped_optimizer
from profine_ls.rules.base import WHOLE_STEP, Lines, Module

_OPTIMIZERS = [f"torch.optim.{name}" for name in ("Adam", "AdamW", "adam.Adam", "adamw.AdamW")]
_COMPLEX = ("cfloat", "cdouble", "chalf", "complex64", "complex128", "view_as_complex", "polar")


def adam_calls(module: Module) -> list[ast.Call]:
    return [call for call in module.calls_to(*_OPTIMIZERS) if not syntax.has_unpacking(call)]


def has_unusual_parameters(module: Module) -> bool:
    is_complex = module.mentions(*_COMPLEX) or bool(module.calls_to("torch.complex"))
    return is_complex or module.passes_flag("sparse") or module.imports_library("torch_xla")


def step_lines(program: Program, module: Module, call: ast.Call) -> Lines:
    """Where this optimizer steps; failing that, where any does."""
    statement = module.statement_of(call)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    names = {syntax.last_name(target) for target in targets} - {""}
    reads = (read for t in targets if isinstance(t, ast.Name) for read in module.reads(t))
    nearby = (
        c
        for read in reads
        for c in syntax.calls_in(module.statement_of(read))
        if syntax.method_name(c) == "step"
    )
    steps = [Located(module, c) for c in nearby] or program.gather(
        Module.calls_named, "step", near=module
    )
    own = [
        (where, step)
        for where, step in steps
        if names
        & {syntax.last_name(node) for node in (syntax.receiver(step) or step, *step.args[:1])}
    ]
    chosen = own or [(where, step) for where, step in steps if stepped_optimizer(step)]
    lines = frozenset(
        (where.path, line) for where, step in chosen for line in syntax.lines_of(step)
    )
    return lines or WHOLE_STEP
