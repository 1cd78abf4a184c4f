"""Finds the constants that an edit changed, and the lines that must run for them to matter."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from profine_ls.errors import ProfineError
from profine_ls.source.parsing import parse
from profine_ls.source.statements import acting_lines, is_inert
from profine_ls.source.text import FileLine, Lines, SourceFile

_NUMBER = r"(?P<value>-?[\d.][\w.+-]*)"
# These match `name = 1`, `name: int = 1`, `name: 1` or `"name": 1` on a line, or a flag's default.
_SETTINGS = (
    re.compile(
        rf"""\s*(\w+\.)*["']?(?P<name>\w+)["']?\s*(:\s*\w+\s*=|[:=])\s*{_NUMBER},?\s*(#|$)"""
    ),
    re.compile(rf""".*add_argument\(.*?["']--(?P<name>[\w-]+)["'].*\bdefault={_NUMBER}"""),
)


_MAX_HANDOVERS = 4


class Uses:
    """Finds where a changed setting is used, since setting it or passing it on tests nothing."""

    def __init__(self, files: Mapping[str, SourceFile]) -> None:
        self._files = files

    def of_retuned(self, before: SourceFile, after: SourceFile) -> Iterator[Lines]:
        """Yield, for each changed constant, the lines of which at least one must run."""
        old, new = (set(_settings(file)) for file in (before, after))
        for name in sorted({name for name, _ in old - new} & {name for name, _ in new - old}):
            yield frozenset(self._lines_using(name, self._trees))
        if after.path.endswith(".py"):
            for call, argument in _changed_arguments(before, after):
                yield frozenset(self._lines_in_callee(call, argument, 1))

    @cached_property
    def _trees(self) -> list[tuple[str, ast.AST]]:
        return [(path, _tree_of(file)) for path, file in self._files.items()]

    def _lines_using(
        self, name: str, scopes: list[tuple[str, ast.AST]], depth: int = 0
    ) -> Iterator[FileLine]:
        if depth >= _MAX_HANDOVERS:
            return
        for path, scope in scopes:
            for statement in ast.walk(scope):
                if isinstance(statement, ast.stmt) and not is_inert(statement):
                    for use in (node for node in _own_nodes(statement) if _is_use(node, name)):
                        further = self._lines_past(path, statement, use, depth + 1)
                        yield from further or ((path, n) for n in acting_lines(statement))

    def _lines_past(
        self, path: str, statement: ast.stmt, use: ast.AST, depth: int
    ) -> list[FileLine]:
        """Return the lines that use a value which this statement only passes on."""
        match statement:
            case ast.Assign([ast.Attribute(attr=name)], value) if value is use:
                lines = self._lines_using(name, self._trees, depth)
                return [line for line in lines if line != (path, statement.lineno)]
        calls = (node for node in _own_nodes(statement) if isinstance(node, ast.Call))
        return [line for call in calls for line in self._lines_in_callee(call, use, depth)]

    def _lines_in_callee(self, call: ast.Call, argument: ast.AST, depth: int) -> Iterator[FileLine]:
        for path, function, is_bound in self._functions.get(_last_name(call), []):
            names = [each.arg for each in function.args.posonlyargs + function.args.args]
            given = [*zip(names[1:] if is_bound else names, call.args, strict=False)]
            given += [(keyword.arg or "", keyword.value) for keyword in call.keywords]
            for name in (name for name, value in given if value is argument):
                yield from self._lines_using(name, [(path, function)], depth)

    @cached_property
    def _functions(self) -> dict[str, list[tuple[str, ast.FunctionDef, bool]]]:
        """Return the top-level functions and constructors, by the name that calls them."""
        found: dict[str, list[tuple[str, ast.FunctionDef, bool]]] = {}
        for path, tree in self._trees:
            for node in getattr(tree, "body", []):
                is_class = isinstance(node, ast.ClassDef)
                for inner in node.body if is_class else [node]:
                    is_called = not is_class or getattr(inner, "name", "") == "__init__"
                    if isinstance(inner, ast.FunctionDef) and is_called:
                        found.setdefault(node.name, []).append((path, inner, is_class))
        return found


def _tree_of(file: SourceFile) -> ast.AST:
    with suppress(ProfineError):  # Such a file fails the run, or is never imported.
        return parse(file)
    return ast.Module([], [])


def _changed_arguments(before: SourceFile, after: SourceFile) -> Iterator[tuple[ast.Call, ast.AST]]:
    """Yield each constant argument that a function is given now and was not given before."""
    old = {(name, ast.dump(node)) for name, _, node in _constant_arguments(before)}
    called = {name for name, _ in old}
    for name, call, node in _constant_arguments(after):
        if name in called and (name, ast.dump(node)) not in old:
            yield call, node


def _constant_arguments(file: SourceFile) -> Iterator[tuple[str, ast.Call, ast.AST]]:
    for call in (node for node in ast.walk(_tree_of(file)) if isinstance(node, ast.Call)):
        for given in (*call.args, *(keyword.value for keyword in call.keywords)):
            if isinstance(given, ast.Constant):
                yield _last_name(call), call, given


def _last_name(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _settings(file: SourceFile) -> Iterator[tuple[str, str]]:
    for line in file.lines:
        if found := next(filter(None, (pattern.match(line[:300]) for pattern in _SETTINGS)), None):
            yield found["name"].replace("-", "_"), found["value"]


def _own_nodes(statement: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt):
            yield child
            yield from _own_nodes(child)


def _is_use(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Name(id=used, ctx=ast.Load()) | ast.Attribute(attr=used, ctx=ast.Load()):
            return used == name
        case ast.Subscript(slice=ast.Constant(value=key), ctx=ast.Load()):
            return key == name
    return False
