"""Follows a forward pass's half-precision results through the rest of its function."""

import ast
from collections.abc import Sequence

from profine_ls.analysis.calls import CallGraph
from profine_ls.analysis.models import is_model
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.steps import Step
from profine_ls.analysis.tensors import is_loss
from profine_ls.records.reasons import Reason, because

# After any of these, a value is no longer in half precision.
_WIDENING = {"argmax", "double", "eq", "float", "item", "size", "shape", "tolist", "type_as"}


def unsafe_results(program: Program, step: Step, steps: Sequence[Step]) -> dict[str, Reason]:
    """By variable, what would go wrong. The forward passes of all `steps` run under autocast."""
    module, last = step.module, step.forward[-1]
    inner = (statement for part in step.forward for statement in syntax.simple_statements(part))
    results = syntax.variables_written(*(s for s in inner if "item" not in syntax.words_in(s)))
    if is_loss(program, module, step.loss):
        results.discard(syntax.variable(step.loss) or "")
    scope = module.scope_of(last)
    covered = [p for other in steps for p in (*other.forward, module.statement_of(other.backward))]
    later = [
        statement
        for statement in syntax.simple_statements(scope)
        if statement.lineno > (last.end_lineno or 0) and module.scope_of(statement) is scope
        if not any(module.is_within(statement, part) for part in covered)
    ]
    later.sort(key=lambda statement: statement.lineno)
    problems = {name: _first_problem(program, module, name, later) for name in sorted(results)}
    return {name: problem for name, problem in problems.items() if problem}


def _first_problem(
    program: Program, module: Module, result: str, later: Sequence[ast.stmt]
) -> Reason | None:
    half = {result}
    for statement in later:
        used = syntax.variables_read(statement) & half
        if not used or _widens(statement) or _helper_widens(program, module, statement):
            if isinstance(statement, ast.Assign):
                half -= syntax.variables_written(statement)
            continue
        name, line = min(used), statement.lineno
        if _reaches_numpy(program, module, statement):
            return because("half_to_numpy", name=name, line=line)
        if _adds_to_a_sum(statement, half):
            return because("half_running_sum", name=name, line=line)
        if any(is_model(program, module, call.func) for call in syntax.calls_in(statement)):
            return because("half_outside_autocast", name=name, line=line)
        half |= syntax.variables_written(statement)
    return None


def _widens(code: ast.AST) -> bool:
    is_integer = _has(code, ast.Compare) or any(map(_takes_indices, ast.walk(code)))
    return is_integer or bool(syntax.words_in(code) & _WIDENING)


def _takes_indices(node: ast.AST) -> bool:
    match node:
        case ast.Subscript(ast.Call(function), ast.Constant(1)) | ast.Assign(
            [ast.Tuple([ast.Name("_"), _])], ast.Call(function)
        ):
            return syntax.last_name(function) in ("max", "min", "sort", "topk")
    return False


def _helper_widens(program: Program, module: Module, statement: ast.stmt) -> bool:
    """As one that computes an accuracy does."""
    _, *helpers = (code for _, code in program.analysis(CallGraph).reached(module, statement))
    words = syntax.words_in(*helpers)
    calls_model = any(is_model(program, module, call.func) for call in syntax.calls_in(statement))
    return not calls_model and "numpy" not in words and bool(words & {"argmax", "eq", "topk"})


def _adds_to_a_sum(statement: ast.stmt, half: set[str]) -> bool:
    if isinstance(statement, ast.Expr):  # a meter's update does; a list only collects
        return "update" in syntax.words_in(statement) and not _has(statement, ast.Dict)
    if isinstance(statement, ast.Assign) and syntax.variable(statement.value):
        return False  # as in `losses["d"] = loss`
    if isinstance(statement, ast.AugAssign):
        return syntax.variable(statement.target) not in half
    is_carried = syntax.variables_written(statement) & syntax.variables_read(statement) - half
    return bool(is_carried) and _has(statement, ast.Add) and "cat" not in syntax.words_in(statement)


def _has(code: ast.AST, kind: type[ast.AST]) -> bool:
    return any(isinstance(node, kind) for node in ast.walk(code))


def _reaches_numpy(program: Program, module: Module, statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return):
        return program.any_related(module, Module.calls_named, "numpy")
    callees = (module.callee(call) or "" for call in syntax.calls_in(statement))
    reached = (region for _, region in program.analysis(CallGraph).reached(module, statement))
    foreign = ("numpy.", "sklearn.", "matplotlib.", "scipy.")
    return any(name.startswith(foreign) for name in callees) or "numpy" in syntax.words_in(*reached)
