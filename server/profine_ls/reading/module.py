"""A parsed file: its tree, its scopes, and what its names are bound to."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from profine_ls.reading.syntax import is_constant
from profine_ls.source.parsing import parse
from profine_ls.source.text import SourceFile

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Scope = ast.Module | ast.ClassDef | Function | ast.Lambda | Comprehension
NodeT = TypeVar("NodeT", bound=ast.AST)


@dataclass(frozen=True)
class Binding:
    """One place where a name gets a value."""

    node: ast.AST  # a name, a parameter, an import alias, or a definition
    value: ast.expr | None = None  # for plain assignments
    imported: str | None = None  # the dotted name, with leading dots if relative


class Module:
    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.path = source.path
        self.tree = parse(source)
        self._parents: dict[ast.AST, ast.AST] = {}
        self._scopes: dict[ast.AST, ast.AST] = {}
        self._by_type: dict[type, list[ast.AST]] = defaultdict(list)
        self._bindings: dict[tuple[ast.AST, str], list[Binding]] = defaultdict(list)
        self._reads: dict[str, list[ast.Name]] = defaultdict(list)
        self._index()

    def nodes(self, kind: type[NodeT]) -> list[NodeT]:
        return self._by_type.get(kind, [])  # type: ignore[return-value]

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while (parent := self._parents.get(node)) is not None:
            yield (node := parent)

    def function_of(self, node: ast.AST) -> Function | None:
        return next((a for a in self.ancestors(node) if isinstance(a, Function)), None)

    def class_of(self, node: ast.AST) -> ast.ClassDef | None:
        return next((a for a in self.ancestors(node) if isinstance(a, ast.ClassDef)), None)

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(a for a in (node, *self.ancestors(node)) if isinstance(a, ast.stmt))

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = ast.iter_fields(self._parents[statement])
        return next(block for _, block in fields if isinstance(block, list) and statement in block)

    def bindings(self, name: str, at: ast.AST) -> list[Binding]:
        """Every binding of the variable that `name` means at a node."""
        innermost = scope = self._scopes.get(at, self.tree)
        while True:
            visible = scope is innermost or not isinstance(scope, ast.ClassDef)
            if visible and (found := self._bindings.get((scope, name))):
                return found
            if scope is self.tree:
                return []
            scope = self._scopes[scope]

    def reads(self, name: ast.Name) -> list[ast.Name]:
        """Every read of the same variable."""
        variable = self.bindings(name.id, name)
        return [n for n in self._reads.get(name.id, []) if self.bindings(n.id, n) is variable]

    def is_name_read(self, name: str) -> bool:
        return name in self._reads

    def is_name_used(self, name: str) -> bool:
        return name in self._reads or any(bound == name for _, bound in self._bindings)

    def imports(self) -> Iterator[tuple[str, Binding]]:
        for (_, name), bindings in self._bindings.items():
            yield from ((name, binding) for binding in bindings if binding.imported)

    def imports_library(self, library: str) -> bool:
        return any((b.imported or "").partition(".")[0] == library for _, b in self.imports())

    def passes_flag(self, name: str) -> bool:
        """Whether any call has a keyword argument of this name that may be true."""
        given = (node.value for node in self.nodes(ast.keyword) if node.arg == name)
        return not all(is_constant(value, False) for value in given)

    def qualified(self, node: ast.AST) -> str | None:
        """The dotted name of something imported, such as `torch.nn.functional.softmax`."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            return None
        origins = {binding.imported for binding in self.bindings(node.id, node)}
        origin = origins.pop() if len(origins) == 1 else None
        return ".".join([origin, *attributes]) if origin else None

    def callee(self, node: ast.AST) -> str | None:
        return self.qualified(node.func) if isinstance(node, ast.Call) else None

    def _index(self) -> None:
        outer_names: set[tuple[ast.AST, str]] = set()
        pending: list[tuple[ast.AST, ast.AST]] = [(self.tree, self.tree)]
        while pending:
            node, scope = pending.pop()
            self._scopes[node] = scope
            self._by_type[type(node)].append(node)
            if isinstance(node, ast.Global | ast.Nonlocal):
                outer_names.update((scope, name) for name in node.names)
            elif bound := self._binding_made_by(node):
                name, binding = bound
                self._bindings[self._owner(scope, name, outer_names), name].append(binding)
            inner = node if isinstance(node, Scope) else scope
            for child in reversed(list(ast.iter_child_nodes(node))):
                if not isinstance(child, ast.expr_context):
                    self._parents[child] = node
                    pending.append((child, inner))

    def _owner(self, scope: ast.AST, name: str, outer_names: set[tuple[ast.AST, str]]) -> ast.AST:
        if (scope, name) not in outer_names:
            return scope
        while scope is not self.tree:
            scope = self._scopes[scope]
            if (scope, name) in self._bindings:
                break
        return scope

    def _binding_made_by(self, node: ast.AST) -> tuple[str, Binding] | None:
        match node:
            case ast.Name(ctx=ast.Load()):
                self._reads[node.id].append(node)
            case ast.Name():
                if isinstance(self._parents[node], ast.AugAssign):
                    self._reads[node.id].append(node)
                return node.id, Binding(node, self.assigned_value(node))
            case ast.arg():
                return node.arg, Binding(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return node.name, Binding(node)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                return name, Binding(node)
            case ast.alias():
                return self._import_binding(node)
        return None

    def _import_binding(self, alias: ast.alias) -> tuple[str, Binding]:
        statement = self._parents[alias]
        if isinstance(statement, ast.ImportFrom):
            package = "." * statement.level + (f"{statement.module}." if statement.module else "")
            return alias.asname or alias.name, Binding(alias, imported=package + alias.name)
        top = alias.name.partition(".")[0]
        return alias.asname or top, Binding(alias, imported=alias.name if alias.asname else top)

    def assigned_value(self, target: ast.expr) -> ast.expr | None:
        """The expression that an assignment gives to one of its targets, if it is written out."""
        match parent := self._parents[target]:
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr():
                return parent.value
            case ast.Tuple(elts=targets):
                values = self.assigned_value(parent)
                if isinstance(values, ast.Tuple) and len(values.elts) == len(targets):
                    return values.elts[targets.index(target)]
        return None


@lru_cache(maxsize=1024)
def load_module(source: SourceFile) -> Module:
    return Module(source)
