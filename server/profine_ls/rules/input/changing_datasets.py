"""Does the script change what a dataset returns? A worker holds a copy, and would not see it."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.loaders import dataset_origins, loading_code
from profine_ls.analysis.models import class_made_by
from profine_ls.analysis.origins import origins
from profine_ls.analysis.python.module import Function, Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import method_name, receiver, variable, variables_written

_DATASET_NAMES = ("dataset", "_set", "_data")


def dataset_may_change(program: Program, module: Module, loader: ast.Call) -> bool:
    made = dataset_origins(program, module, loader)
    classes = filter(None, (class_made_by(program, *origin) for origin in made))
    setters = {name for _, node in classes for name in _setters(node)}
    read = {name for _, code in loading_code(program, module, loader) for name in _free_names(code)}

    def is_dataset(where: Module, node: ast.expr) -> bool:
        is_named = (variable(node) or "").lower().endswith(_DATASET_NAMES)
        return is_named or any(origin in made for origin in origins(program, where, node))

    for where in map(program.modules.__getitem__, sorted(program.related_to(module))):
        # A framework's callback runs once an epoch, although no loop is in view.
        if any(method_name(call) in setters for call in where.nodes(ast.Call)):
            return True
        for loop in (*where.nodes(ast.For), *where.nodes(ast.While)):
            if any(is_dataset(where, node) for node in _changed_objects(loop)):
                return True
            if where.function_of(loop) is None and read & variables_written(loop):
                return True
    return False


def _setters(dataset: ast.ClassDef) -> Iterator[str]:
    """Methods that change the object, and that it does not call on its own."""
    own_calls = {method_name(n) for n in ast.walk(dataset) if variable(receiver(n)) == "self"}
    for method in dataset.body:
        if not isinstance(method, Function) or method.name.startswith("__"):
            continue
        if any(name.startswith("self.") for name in variables_written(method)):
            yield from {method.name} - own_calls


def _free_names(code: ast.AST) -> set[str]:
    nodes = list(ast.walk(code))
    own = variables_written(code) | {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - own


def _changed_objects(loop: ast.AST) -> Iterator[ast.expr]:
    """Those that get an attribute, or a call whose result is dropped, with their owners."""
    for node in ast.walk(loop):
        changed = receiver(node.value) if isinstance(node, ast.Expr) else None
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            changed = node.value
        while changed is not None:
            yield changed
            changed = changed.value if isinstance(changed, ast.Attribute) else None
