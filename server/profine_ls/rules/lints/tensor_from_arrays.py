"""Finds a tensor that is built from a Python list of NumPy arrays."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from profine_ls.analysis.arrays import is_array
from profine_ls.analysis.literal_arrays import written_layout
from profine_ls.analysis.python.syntax import has_unpacking, keyword, last_name, method_name
from profine_ls.rules.base import Finding, Fix, Lint, Module, Program, Reason, because
from profine_ls.rules.spelling import spell

_INFERRING = {"torch.tensor", "torch.as_tensor"}
_TYPED = {"torch.Tensor", "torch.FloatTensor", "torch.DoubleTensor", "torch.LongTensor"}


class _Contents(NamedTuple):
    elements: list[ast.expr]
    may_be_empty: bool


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
                fix = _fix(module, call, data, contents)
                is_safe = isinstance(fix, Fix) and not fix.imports and _is_proven(module, call)
                yield Finding(module, call, message, fix, is_safe=is_safe)


def _is_proven(module: Module, call: ast.Call) -> bool:
    """Tell whether the fix is safe: `torch.tensor` gets arrays of a known shape and dtype.

    NumPy and torch disagree on empty lists and arrays, and on mixed or unusual dtypes. The other
    constructors convert the dtype in other ways, or would share the array's memory.
    """
    match call:
        case ast.Call(args=[data], keywords=[]) if module.callee(call) == "torch.tensor":
            return written_layout(module, data) is not None
    return False


def _fix(module: Module, call: ast.Call, data: ast.expr, contents: _Contents) -> Fix | Reason:
    numpy = spell(module, "numpy", call)
    stacked = f"{numpy.code}.array({module.source.segment(data)})"
    # An empty array is float64, and a short trial may never meet the rare empty list.
    if contents.may_be_empty and module.callee(call) in _INFERRING and not keyword(call, "dtype"):
        if not isinstance(data, ast.Name):
            return because("list_may_be_empty")
        stacked += f" if {data.id} else {data.id}"
    return Fix(replacements={data: stacked}, imports=numpy.imports)


def _contents(module: Module, node: ast.expr) -> _Contents | None:
    """Return what a list holds, if everything that is done to it is in view."""
    match node:
        case ast.List() | ast.Tuple():
            return _Contents(node.elts, may_be_empty=not node.elts)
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
            continue  # This is `rows = torch.tensor(rows)` itself.
        if binding.value is None or isinstance(binding.value, ast.Name):
            return None
        initial = _contents(module, binding.value)
        if initial is None:
            return None
        elements += initial.elements
        may_be_empty |= initial.may_be_empty
    for read in module.reads(name):
        use = module.parent(read)
        change = module.parent(use) if isinstance(use, ast.Attribute) else None
        if isinstance(change, ast.Call) and method_name(change) == "append" and change.args:
            elements.append(change.args[0])
        elif last_name(use or read) in ("extend", "insert") or (
            isinstance(use, ast.Subscript) and isinstance(use.ctx, ast.Store)
        ):
            return None
    return _Contents(elements, may_be_empty)


def _leaves(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.ListComp):
        return _leaves(node.elt)
    if isinstance(node, ast.List | ast.Tuple):
        return [leaf for element in node.elts for leaf in _leaves(element)]
    return [node]


RULES = [Lint("tensor_from_arrays", find)]
