"""Imports a file of the project for one of its names, without starting its training."""

from __future__ import annotations

import ast
import dis
import importlib
import importlib.util
import os
import sys
import tokenize
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

_IMPORTS = (ast.Import, ast.ImportFrom)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Loader:
    def __init__(self, root: str, script: str | None) -> None:
        self._root, self._script = root, script
        self._loaded: dict[str, ModuleType] = {}
        if script is not None:
            sys.path.insert(0, os.path.dirname(os.path.join(root, script)))
        sys.path += [os.path.join(root, "src"), root]

    def from_script(self, name: str) -> ModuleType:
        """Load the script, which was `__main__` in the profile, far enough to define `name`."""
        return self.load(self._script or "", [name], None)

    def load(self, file: str, wanted: list[str], import_name: str | None) -> ModuleType:
        if file in self._loaded:
            return self._loaded[file]
        path = os.path.normpath(os.path.join(self._root, file))
        with tokenize.open(path) as source:
            tree = ast.parse(source.read(), path)
        name = self._importable(path, tree, import_name)
        if "." in name:
            importlib.import_module(name.rpartition(".")[0])
        module = sys.modules.get(name)
        if module is None or getattr(module, "__file__", None) != path:
            loader = SourceFileLoader(name, path)  # This loader accepts any suffix.
            spec = importlib.util.spec_from_file_location(name, path, loader=loader)
            assert spec is not None
            module = importlib.util.module_from_spec(spec)
            sys.modules.setdefault(name, module)
            tree.body = _needed(tree.body, wanted, is_script=file == self._script)
            exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
        self._loaded[file] = module
        return module

    def _importable(self, path: str, tree: ast.Module, known: str | None) -> str:
        """Return the file's dotted name, and put the folder of its first part on `sys.path`."""
        folder, stem = os.path.split(os.path.splitext(path)[0])
        if stem == "__init__":
            folder, stem = os.path.split(folder)
        levels = (node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
        depth, parts = max([(known or "").count("."), *levels]), [stem]
        is_known = known not in (None, "__main__")
        while folder != self._root and (
            len(parts) <= depth
            or (not is_known and os.path.isfile(os.path.join(folder, "__init__.py")))
        ):
            folder, package = os.path.split(folder)
            parts.insert(0, package)
        sys.path.insert(0, folder)
        sys.path.append(os.path.dirname(path))
        return ".".join(parts)


def _needed(body: list[ast.stmt], wanted: list[str], is_script: bool) -> list[ast.stmt]:
    """Return the statements to run, which for a library are all of them.

    For a script, they are those up to the wanted definitions, and the later ones that those read.
    Statements that train are left out.
    """
    defining = [i for i, s in enumerate(body) if _bound_by(s) & set(wanted) and not _loops(s)]
    end = defining[-1] + 1 if defining else 0
    if not (is_script or any(map(_acts, body[end:])) or any(map(_trains, body))):
        return body
    earlier = [statement for statement in body[:end] if not _trains(statement)]
    later = [statement for statement in body[end:] if not (_trains(statement) or _loops(statement))]
    imports: list[ast.stmt] = [statement for statement in body if isinstance(statement, _IMPORTS)]
    # A method of one of these may be the training itself, as `mp.spawn` is.
    uncalled = set(wanted).union(*map(_bound_by, imports))
    names, kept = set(wanted), set(imports)
    while found := [
        statement
        for statement in (*earlier, *later)
        if statement not in kept
        if _bound_by(statement) & names or _receiver_of(statement) in names - uncalled
    ]:
        kept.update(found)
        names.update(*map(_read_by, found))
    return earlier + [statement for statement in later if statement in kept]


def _receiver_of(statement: ast.stmt) -> str | None:
    """Return the name whose method a statement calls: `parser` in `parser.add_argument(...)`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        return getattr(call.func.value, "id", None)
    return None


def _acts(statement: ast.stmt) -> bool:
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return is_call or isinstance(statement, ast.With) or _loops(statement)


def _loops(statement: ast.stmt) -> bool:
    return any(isinstance(node, (ast.For, ast.While)) for node in _run_on_import(statement))


def _trains(statement: ast.stmt) -> bool:
    calls = (node for node in _run_on_import(statement) if isinstance(node, ast.Call))
    return any(getattr(call.func, "attr", "") in ("backward", "fit") for call in calls)


def _run_on_import(node: ast.AST) -> Iterable[ast.AST]:
    yield node
    is_guard = isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test)
    for child in () if is_guard or isinstance(node, _DEFINITIONS) else ast.iter_child_nodes(node):
        yield from _run_on_import(child)


def _bound_by(statement: ast.stmt) -> set[str]:
    """Return the names that a statement binds, or whose attributes or items it sets."""
    names = set()
    for node in _run_on_import(statement):
        if isinstance(node, _DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, (ast.Attribute, ast.Subscript)):
                node = node.value
            names.add(getattr(node, "id", ""))
    return names


def _read_by(statement: ast.stmt) -> set[str]:
    codes = [compile(ast.Module([statement], []), "", "exec")]
    for code in codes:
        codes.extend(inner for inner in code.co_consts if isinstance(inner, CodeType))
    steps = (step for code in codes for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
