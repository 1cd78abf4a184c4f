"""Builds the `scale` argument, and tells whether it is the default or may be a tensor."""

import ast

from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import method_name, number, same
from profine_ls.rules.base import Module, Program
from profine_ls.rules.lints.formulas.attention.parse import Attention, Factor
from profine_ls.rules.spelling import operand, text_of

_MAX_DEPTH = 8
_ROOTS = ("math.sqrt", "numpy.sqrt")


def is_default_scale(module: Module, attention: Attention) -> bool:
    """Tell whether the scale is written as one over the root of the query's or key's last size."""
    if len(attention.factors) != 1:
        return False
    size, power = _as_power(module, attention.factors[0].value)
    if (-power if attention.factors[0].divides else power) != -0.5:
        return False
    match size:
        case ast.Call(func=ast.Attribute(value=tensor, attr="size"), args=[index]):
            pass
        case ast.Subscript(value=ast.Attribute(value=tensor, attr="shape"), slice=index):
            pass
        case _:
            return False
    return number(index) == -1 and (same(tensor, attention.query) or same(tensor, attention.key))


def scale_code(module: Module, factors: list[Factor]) -> str:
    if len(factors) == 1 and not factors[0].divides:
        return text_of(module, factors[0].value)
    parts = (f" {'/' if divides else '*'} {operand(module, value)}" for value, divides in factors)
    return "1.0" + "".join(parts)


def is_python_number(program: Program, module: Module, node: ast.expr, depth: int = 0) -> bool:
    def check(inner: ast.expr, where: Module = module) -> bool:
        return is_python_number(program, where, inner, depth + 1)

    if depth > _MAX_DEPTH:
        return False
    if number(node) is not None or _is_size(node):
        return True
    match node:
        case ast.Call(func=ast.Name(id="float" | "int" | "len")):
            return True
        case ast.Call():
            callee = module.callee(node) or ""
            return callee.startswith("math.") or callee in _ROOTS
        case ast.BinOp(op=ast.FloorDiv()):
            return True  # This is taken for a head size.
        case ast.BinOp(op=ast.Pow()) if all(
            _is_setting(*base)
            for base in program.values(module, node.left) or [Located(module, node.left)]
        ):
            return check(node.right)
        case ast.BinOp():
            return check(node.left) and check(node.right)
        case ast.Name() if _is_unpacked_shape(module, node):
            return True
    values = program.values(module, node)
    return values is not None and all(check(value, where) for where, value in values)


def is_made_by_torch(program: Program, module: Module, node: ast.expr) -> bool:
    """Tell whether the value is plainly a tensor, such as a learned temperature."""
    parts = (part for part in ast.walk(node) if isinstance(part, ast.expr))
    made = (
        found for part in parts for found in program.values(module, part) or [Located(module, part)]
    )
    is_size = is_python_number(program, module, node)
    return not is_size and any((where.callee(v) or "").startswith("torch.") for where, v in made)


def _as_power(module: Module, node: ast.expr) -> tuple[ast.expr, float]:
    match node:
        case ast.Call(args=[inner]) if module.callee(node) in _ROOTS:
            return inner, 0.5
        case ast.BinOp(op=ast.Pow()) if (power := number(node.right)) is not None:
            return node.left, power
        case ast.BinOp(op=ast.Div()) if number(node.left) == 1:
            base, power = _as_power(module, node.right)
            return base, -power
    return node, 1.0


def _is_size(node: ast.expr) -> bool:
    match node:
        case ast.Subscript(value=ast.Attribute(attr="shape")):
            return True
    return isinstance(node, ast.Call) and method_name(node) == "size" and bool(node.args)


def _is_setting(module: Module, node: ast.expr) -> bool:
    """Tell whether it is a constructor's argument, such as `head_size` or `config.head_size`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    function = module.function_of(node)
    if not isinstance(node, ast.Name) or function is None or function.name != "__init__":
        return False
    bindings = module.bindings(node.id, node)
    return node.id != "self" and all(isinstance(binding.node, ast.arg) for binding in bindings)


def _is_unpacked_shape(module: Module, name: ast.Name) -> bool:
    statements = [module.statement_of(b.node) for b in module.bindings(name.id, name)]
    return bool(statements) and all(
        isinstance(statement, ast.Assign)
        and isinstance(statement.targets[0], ast.Tuple)
        and ast.unparse(statement.value).endswith((".shape", ".size()"))
        for statement in statements
    )
