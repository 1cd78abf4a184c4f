"""The copies that take a loader's batch to the device."""

import ast

from profine_ls.analysis.devices import moves_to_device
from profine_ls.analysis.origins import called_name
from profine_ls.analysis.python import syntax
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.training import Loop

_JOINING = ("torch.cat", "torch.stack")  # whose result is new memory, which is not pinned


def batch_copies(program: Program, module: Module, loop: Loop) -> list[ast.Call]:
    """Copies of what the loader gave, which is on the host. A copy back must not be changed."""
    batch = syntax.names_in(loop.target) if isinstance(loop, ast.For) else set()
    joined: set[str] = set()
    bindings = (n for n in ast.walk(loop) if isinstance(n, ast.Assign | ast.comprehension))
    for node in sorted(
        bindings, key=lambda n: (n.iter if isinstance(n, ast.comprehension) else n).lineno
    ):
        value = node.value if isinstance(node, ast.Assign) else node.iter
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        is_drawn = isinstance(value, ast.Call) and called_name(module, value) == "next"
        if is_drawn or _root(value) in batch:
            batch.update(*map(syntax.names_in, targets))
        elif module.callee(value) in _JOINING:
            joined.update(*map(syntax.names_in, targets))
    return [
        call
        for call in sorted(syntax.calls_in(loop), key=lambda call: (call.lineno, call.col_offset))
        if moves_to_device(program, module, call)
        and not syntax.has_unpacking(call)
        and len(call.args) < 2
        if _root(syntax.receiver(call)) in batch - joined and _surely_not_the_host(call)
    ]


def _root(node: ast.AST | None) -> str | None:
    """The variable that a value is a part of."""
    match node:
        case ast.Subscript(value=whole) | ast.Call(ast.Attribute(whole, "items" | "values")):
            return _root(whole)
    return node.id if isinstance(node, ast.Name) else None


def _surely_not_the_host(copy: ast.Call) -> bool:
    return not any("cpu" in syntax.last_name(given).lower() for given in copy.args)
