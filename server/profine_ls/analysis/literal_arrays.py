"""Recognizes lists of NumPy arrays whose sizes and dtype are all written out."""

import ast
from typing import NamedTuple

from profine_ls.analysis.python.module import Module

_FILLED = ("numpy.zeros", "numpy.ones")
_DRAWN = ("numpy.random.rand", "numpy.random.randn")
_DEFAULT_DTYPE = "numpy.float64"
_DTYPES = (_DEFAULT_DTYPE, "numpy.float32", "numpy.int64")


class Layout(NamedTuple):
    shape: tuple[int, ...]  # No size is 0.
    dtype: str


def written_layout(module: Module, node: ast.expr) -> Layout | None:
    """Return the layout of an array, or a list of equal ones, if the expression shows it."""
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            layouts = {written_layout(module, item) for item in items}
            return _repeated(layouts.pop(), len(items)) if len(layouts) == 1 else None
        case ast.ListComp(item, [ast.comprehension(iter=source, ifs=[])]):
            return _repeated(written_layout(module, item), _length_of_range(module, source))
        case ast.Call(args=sizes, keywords=[]) if module.callee(node) in _DRAWN:
            return _layout(sizes, _DEFAULT_DTYPE)
        case ast.Call(args=[shape]) if module.callee(node) in _FILLED:
            return _layout(
                shape.elts if isinstance(shape, ast.Tuple) else [shape], _dtype(module, node)
            )
    return None


def _repeated(item: Layout | None, count: int) -> Layout | None:
    return Layout((count, *item.shape), item.dtype) if item and count else None


def _layout(sizes: list[ast.expr], dtype: str | None) -> Layout | None:
    shape = tuple(map(_size, sizes))
    return Layout(shape, dtype) if shape and all(shape) and dtype in _DTYPES else None


def _dtype(module: Module, call: ast.Call) -> str | None:
    match call.keywords:
        case []:
            return _DEFAULT_DTYPE
        case [ast.keyword("dtype", given)]:
            return module.qualified(given)
    return None


def _length_of_range(module: Module, node: ast.expr) -> int:
    match node:
        case ast.Call(ast.Name("range"), [stop], []) if not module.bindings("range", node):
            return _size(stop)
    return 0


def _size(node: ast.expr) -> int:
    """Return a literal size, or 0 for any other, since that may be 0."""
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else 0
