"""NumPy's default dtype, carried into the step."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import keyword, last_name, variables_written
from profine_ls.analysis.training import Training
from profine_ls.rules.base import Finding, Module, Program, Rule

_DOUBLE_BY_DEFAULT = {
    *(f"numpy.{name}" for name in "empty eye hanning linspace loadtxt ones zeros".split()),
    *(f"numpy.random.{name}" for name in "normal rand randn random uniform".split()),
}
_CASTS = {"bfloat16", "bool", "double", "float", "half", "int", "long", "type", "type_as"}


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in module.calls_to("torch.from_numpy", "torch.tensor", "torch.as_tensor"):
        if keyword(call, "dtype") or not call.args or not _is_double(program, module, call.args[0]):
            continue
        if _is_cast(module, call) or program.mentions(module, "set_default_dtype", "float64"):
            continue
        training = program.analysis(Training)
        if training.runs_in_step(module, call) or training.runs_in_dataset(module, call):
            message = (
                "This tensor is float64, NumPy's default, and so is what it touches. Use float32."
            )
            yield Finding(module, call, message)


def _is_double(program: Program, module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_double(program, module, node.left) or _is_double(program, module, node.right)
    while isinstance(node, ast.Subscript):
        node = node.value
    where, made = program.value(module, node) or (module, node)
    if not isinstance(made, ast.Call) or where.callee(made) not in _DOUBLE_BY_DEFAULT:
        return False
    names_dtype = keyword(made, "dtype") or any("np." in ast.unparse(a) for a in made.args[1:])
    return bool(made.args or made.keywords) and not names_dtype


def _is_cast(module: Module, call: ast.Call) -> bool:
    statement = module.statement_of(call)
    uses: list[ast.AST] = [call]
    for name in (n for n in ast.walk(statement) if isinstance(n, ast.Name)):
        uses += module.reads(name) if name.id in variables_written(statement) else []
    return any(
        last_name(outer) in _CASTS
        or (isinstance(outer, ast.Call) and "dtype" in ast.unparse(outer))
        or "float32" in ast.unparse(outer)
        for use in uses
        for outer in module.ancestors(use)
        if isinstance(outer, ast.expr)
    )


RULE = Rule("accidental_float64", find)
