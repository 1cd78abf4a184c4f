"""Collects the parts of a growing tensor or array in a list, and joins them once."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.loops import Loop, enclosing_loops
from profine_ls.analysis.python.module import Module
from profine_ls.rules.spelling import text_of
from profine_ls.rules.transformations.base import (
    HotCode,
    Splice,
    Transformation,
    after,
    before,
    new_name,
    replacing,
)

_JOINERS = {
    *(f"torch.{name}" for name in ("cat", "concat", "concatenate", "vstack", "hstack")),
    *(f"numpy.{name}" for name in ("concatenate", "vstack", "hstack")),
    "pandas.concat",
}


def _write(hot: HotCode) -> Iterator[list[Splice]]:
    """Yield one edit of all that grows, since each part alone might gain too little."""
    statements = (node for node in ast.walk(hot.statement) if isinstance(node, ast.Assign))
    if splices := [splice for each in statements for splice in _joined_once(hot.module, each)]:
        yield splices


def _joined_once(module: Module, growth: ast.Assign) -> list[Splice]:
    match growth:
        case ast.Assign(
            targets=[ast.Name(id=name)],
            value=ast.Call(
                args=[ast.List(elts=[first, part]) | ast.Tuple(elts=[first, part]), *_]
            ) as call,
        ) if module.callee(call) in _JOINERS and getattr(first, "id", None) == name:
            pass
        case _:
            return []
    options = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    loops = [loop for loop in enclosing_loops(module, growth) if _only_grows(loop, name)]
    if not loops or any(isinstance(n, ast.Name) for each in options for n in ast.walk(each)):
        return []
    parts = new_name(module, f"{name}_parts")
    joining = ast.Call(call.func, [ast.Name(parts), *call.args[1:]], call.keywords)
    return [
        before(module, loops[-1], f"{parts} = [{name}]"),
        replacing(module, growth, f"{parts}.append({text_of(module, part)})"),
        after(module, loops[-1], f"{name} = {ast.unparse(joining)}"),
    ]


def _only_grows(loop: Loop, name: str) -> bool:
    """Return whether the loop names the variable only to extend it, and always runs to its end."""
    nodes = list(ast.walk(loop))
    uses = sum(isinstance(node, ast.Name) and node.id == name for node in nodes)
    return uses == 2 and not any(isinstance(node, ast.Return | ast.Yield) for node in nodes)


RULES = [Transformation("join_once", write=_write)]
