"""A tensor built from a Python list of NumPy arrays."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from profine_ls.analysis.arrays import is_array
from profine_ls.analysis.python.syntax import has_unpacking, keyword, last_name, method_name
from profine_ls.rules.base import Finding, Fix, Module, Program, Reason, Rule, because
from profine_ls.rules.spelling import spell

_INFERRING = {"torch.tensor", "torch.as_tensor"}
_TYPED = {"torch.Tensor", "torch.FloatTensor", "torch.DoubleTensor", "torch.LongTensor"}


class _Contents(NamedTuple):
    elements: list[ast.expr]
    may_be_empty: bool = False


def find(program: Program, module: Module) -> Iterator[Finding]:
    for call in module.calls_to(*_INFERRING, *_TYPED):
        if has_unpacking(call):
            continue
        data = call.args[0] if call.args else keyword(call, "data")
        contents = _contents(module, data) if data else None
        if data and contents and contents.elements:
            leaves = [leaf for element in contents.elements for leaf in _leaves(element)]
            if leaves and all(is_array(program, module, leaf) for leaf in leaves):
                message = "A tensor built from a list of NumPy arrays is read element by element."
                fix = _fix(program, module, call, data, contents._replace(elements=leaves))
                yield Finding(module, call, message, fix)


def _fix(
    program: Program, module: Module, call: ast.Call, data: ast.expr, contents: _Contents
) -> Fix | Reason:
    if module.callee(call) in _INFERRING and keyword(call, "dtype") is None:
        if contents.may_be_empty:
            return because("list_may_be_empty")
        # NumPy and torch promote mixed integers and floats differently.
        origins = {_dtype_origin(program, module, element) for element in contents.elements}
        if len(origins) > 1:
            return because("dtypes_may_differ")
    numpy = spell(module, "numpy", call)
    stacked = f"{numpy.code}.array({module.source.segment(data)})"
    return Fix(replacements={data: stacked}, imports=numpy.imports)


def _contents(module: Module, node: ast.expr) -> _Contents | None:
    """What a list holds, if everything that is done to it is in view."""
    match node:
        case ast.List() | ast.Tuple():
            return _Contents(node.elts)
        case ast.ListComp():
            return _Contents([node.elt], any(loop.ifs for loop in node.generators))
        case ast.Name():
            return _variable_contents(module, node)
    return None


def _variable_contents(module: Module, name: ast.Name) -> _Contents | None:
    call = module.statement_of(name)
    elements: list[ast.expr] = []
    may_be_empty = False
    for binding in module.bindings(name.id, name):
        if module.statement_of(binding.node) is call:
            continue  # rows = torch.tensor(rows)
        is_alias = binding.value is None or isinstance(binding.value, ast.Name)
        initial = None if is_alias or binding.value is None else _contents(module, binding.value)
        if initial is None:
            return None
        elements += initial.elements
        may_be_empty |= initial.may_be_empty
    for read in module.reads(name):
        use = module.parent(read)
        change = module.parent(use) if isinstance(use, ast.Attribute) else None
        if isinstance(change, ast.Call) and method_name(change) == "append" and change.args:
            may_be_empty |= not elements and _is_conditional(module, change, call)
            elements.append(change.args[0])
        elif last_name(use or read) in ("extend", "insert") or (
            isinstance(use, ast.Subscript) and isinstance(use.ctx, ast.Store)
        ):
            return None
    return _Contents(elements, may_be_empty)


def _is_conditional(module: Module, node: ast.AST, compared_to: ast.AST) -> bool:
    own = set(module.ancestors(node)) - set(module.ancestors(compared_to))
    return any(isinstance(ancestor, ast.If | ast.Try) for ancestor in own)


def _leaves(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.ListComp):
        return _leaves(node.elt)
    if isinstance(node, ast.List | ast.Tuple):
        return [leaf for element in node.elts for leaf in _leaves(element)]
    return [node]


def _dtype_origin(program: Program, module: Module, node: ast.expr) -> str:
    """Equal for two expressions only if their dtypes are."""
    if (found := program.value(module, node)) and not isinstance(found.node, ast.Name):
        module, node = found
    if isinstance(node, ast.Subscript):
        return ast.unparse(node.value)
    if isinstance(node, ast.Call):
        is_cast = method_name(node) == "astype" and node.args
        dtype = node.args[0] if is_cast else keyword(node, "dtype")
        if dtype is not None:
            return ast.unparse(dtype)
        if module.callee(node) in ("numpy.zeros", "numpy.ones") and len(node.args) == 1:
            return "float64"
        if module.callee(node) in ("numpy.random.rand", "numpy.random.randn"):
            return "float64"
    return ast.unparse(node)


RULE = Rule("tensor_from_arrays", find)
