"""Indexes a parsed file: its tree, its scopes, and what its names are bound to."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar, get_args

from profine_ls.analysis.python.syntax import last_name, self_attribute
from profine_ls.source.parsing import MAX_NESTING, parse, refuse_nesting
from profine_ls.source.text import SourceFile

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Scope = ast.Module | ast.ClassDef | Function | ast.Lambda | Comprehension
T = TypeVar("T")
NodeT = TypeVar("NodeT", bound=ast.AST)

_SCOPES = set(get_args(Scope))
_NAMING = {
    *(ast.Name, ast.arg, ast.alias, ast.ExceptHandler, ast.MatchAs, ast.Global, ast.Nonlocal),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
}


@dataclass(frozen=True)
class Binding:
    """This is one place where a name gets a value."""

    node: ast.AST  # This is a name, a parameter, an import alias, or a definition.
    value: ast.expr | None = None  # Only a plain assignment has one.
    imported: str | None = None  # This is the dotted name, with leading dots if relative.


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
        self._variable_reads: dict[str, dict[int, list[ast.Name]]] = {}
        self._facts: dict[object, Any] = {}
        self._index()

    def nodes(self, kind: type[NodeT]) -> list[NodeT]:
        return self._by_type.get(kind, [])  # type: ignore[return-value]

    def fact(self, compute: Callable[..., T], *arguments: object) -> T:
        """Cache `compute(module, *arguments)`, which must depend on this file alone."""
        if (compute, arguments) not in self._facts:
            self._facts[compute, arguments] = compute(self, *arguments)
        result: T = self._facts[compute, arguments]
        return result

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while (parent := self._parents.get(node)) is not None:
            yield (node := parent)

    def function_of(self, node: ast.AST) -> Function | None:
        return next((a for a in self.ancestors(node) if isinstance(a, Function)), None)

    def class_of(self, node: ast.AST) -> ast.ClassDef | None:
        return next((a for a in self.ancestors(node) if isinstance(a, ast.ClassDef)), None)

    def scope_of(self, node: ast.AST) -> Function | ast.Module:
        return self.function_of(node) or self.tree

    def is_within(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.ancestors(node)

    def statement_of(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self._parents[node]
        return node

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = ast.iter_fields(self._parents[statement])
        return next(block for _, block in fields if isinstance(block, list) and statement in block)

    def bindings(self, name: str, at: ast.AST) -> list[Binding]:
        """Return every binding of the variable that `name` means at a node."""
        innermost = scope = self._scopes.get(at, self.tree)
        while True:
            visible = scope is innermost or not isinstance(scope, ast.ClassDef)
            if visible and (found := self._bindings.get((scope, name))):
                return found
            if scope is self.tree:
                return []
            scope = self._scopes[scope]

    def reads(self, name: ast.Name) -> list[ast.Name]:
        """Return every read of the same variable."""
        if name.id not in self._variable_reads:
            by_variable = self._variable_reads.setdefault(name.id, defaultdict(list))
            for read in self._reads.get(name.id, []):
                by_variable[id(self.bindings(read.id, read) or None)].append(read)
        return self._variable_reads[name.id][id(self.bindings(name.id, name) or None)]

    def is_name_read(self, name: str) -> bool:
        return name in self._reads

    def is_name_used(self, name: str) -> bool:
        return name in self._reads or name in self._bound_names

    def imports(self) -> list[tuple[str, Binding]]:
        return self._imports

    def imports_library(self, *libraries: str) -> bool:
        return not self._libraries.isdisjoint(libraries)

    def uses(self, *names: str) -> list[ast.expr]:
        """Find the attributes, imports and keyword values with these names, but no variables."""
        return [node for name in names for node in self._uses.get(name, ())]

    def calls_named(self, *names: str) -> list[ast.Call]:
        """Return the calls of functions and methods by their last name, also through an alias."""
        return [call for name in names for call in self._calls.get(name, [])]

    def calls_to(self, *dotted: str) -> list[ast.Call]:
        names = dict.fromkeys(name.rpartition(".")[2] for name in dotted)
        return [call for call in self.calls_named(*names) if self.callee(call) in dotted]

    def methods_named(self, name: str) -> list[Function]:
        return self._methods.get(name, [])

    def attribute_values(self, owner: ast.ClassDef, name: str) -> list[ast.expr | None]:
        """Return what a class assigns to `self.name`, with None for a value not written out."""
        return self._attributes.get((owner, name), [])

    def qualified(self, node: ast.AST) -> str | None:
        """Return the dotted name of an import, such as `torch.nn.functional.softmax`."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            return None
        bindings = self.bindings(node.id, node)
        origin = bindings[0].imported if bindings else None
        if origin and any(other.imported != origin for other in bindings):
            return None
        return ".".join([origin, *attributes]) if origin else None

    def callee(self, node: ast.AST) -> str | None:
        return self.qualified(node.func) if isinstance(node, ast.Call) else None

    @cached_property
    def _imports(self) -> list[tuple[str, Binding]]:
        named = ((name, b) for (_, name), bindings in self._bindings.items() for b in bindings)
        return [(name, binding) for name, binding in named if binding.imported]

    @cached_property
    def _libraries(self) -> set[str]:
        return {(binding.imported or "").partition(".")[0] for _, binding in self._imports}

    @cached_property
    def _bound_names(self) -> set[str]:
        return {name for _, name in self._bindings}

    @cached_property
    def _uses(self) -> dict[str, list[ast.expr]]:
        uses: dict[str, list[ast.expr]] = defaultdict(list)
        for attribute in self.nodes(ast.Attribute):
            if not self_attribute(attribute):
                uses[attribute.attr].append(attribute)
        for given in self.nodes(ast.keyword):
            uses[given.arg or ""].append(given.value)
        for name, imported in {(name, binding.imported) for name, binding in self._imports}:
            uses[(imported or "").rpartition(".")[2]] += self._reads.get(name, [])
        return uses

    @cached_property
    def _calls(self) -> dict[str, list[ast.Call]]:
        calls = defaultdict(list)
        for call in self.nodes(ast.Call):
            imported = self.qualified(call.func) if isinstance(call.func, ast.Name) else None
            calls[imported.rpartition(".")[2] if imported else last_name(call.func)].append(call)
        return calls

    @cached_property
    def _methods(self) -> dict[str, list[Function]]:
        methods: dict[str, list[Function]] = defaultdict(list)
        for function in self.nodes(ast.FunctionDef):
            if isinstance(self.parent(function), ast.ClassDef):
                methods[function.name].append(function)
        return methods

    @cached_property
    def _attributes(self) -> dict[tuple[ast.ClassDef | None, str], list[ast.expr | None]]:
        found = defaultdict(list)
        for node in self.nodes(ast.Attribute):
            if isinstance(node.ctx, ast.Store) and self_attribute(node):
                found[self.class_of(node), node.attr].append(self.assigned_value(node))
        for call in self.calls_named("register_buffer"):
            match call.args:
                case [ast.Constant(value=str(name)), value, *_] if self_attribute(call.func):
                    found[self.class_of(call), name].append(value)
        return found

    def _index(self) -> None:
        """Record each node's parent, scope and names. This is hot code, written for speed."""
        outer_names: set[tuple[ast.AST, str]] = set()
        parents, scopes, by_type = self._parents, self._scopes, self._by_type
        pending: list[tuple[ast.AST, ast.AST, int]] = [(self.tree, self.tree, 0)]
        while pending:
            node, scope, depth = pending.pop()
            if depth > MAX_NESTING:
                refuse_nesting(self.path)
            kind = type(node)
            scopes[node] = scope
            by_type[kind].append(node)
            if kind in _NAMING:
                self._note_names(node, scope, outer_names)
            inner = node if kind in _SCOPES else scope
            for field in _child_fields(node._fields):
                value = getattr(node, field)
                for child in reversed(value) if type(value) is list else (value,):
                    if isinstance(child, ast.AST):
                        parents[child] = node
                        pending.append((child, inner, depth + 1))

    def _note_names(
        self, node: ast.AST, scope: ast.AST, outer_names: set[tuple[ast.AST, str]]
    ) -> None:
        if bound := self._binding_made_by(node):
            name, binding = bound
            known = self._bindings[self._owner(scope, name, outer_names), name]
            if not (binding.imported and known and known[-1].imported == binding.imported):
                known.append(binding)
        elif type(node) is ast.Global or type(node) is ast.Nonlocal:
            outer_names.update((scope, name) for name in node.names)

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
        """Return the expression that an assignment gives to a target, if it is written out."""
        match parent := self._parents[target]:
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr():
                return parent.value
            case ast.Tuple(elts=targets):
                values = self.assigned_value(parent)
                if isinstance(values, ast.Tuple) and len(values.elts) == len(targets):
                    return values.elts[targets.index(target)]
        return None


def load_module(source: SourceFile) -> Module:
    return _loader_for(source.path)(source)


def forget_modules() -> None:
    _loader_for.cache_clear()


@cache
def _child_fields(fields: tuple[str, ...]) -> list[str]:
    """Return the fields that can hold a node of interest, from the last to the first."""
    return [field for field in reversed(fields) if field not in ("ctx", "id", "attr")]


@lru_cache(maxsize=4096)
def _loader_for(_path: str) -> Callable[[SourceFile], Module]:
    """Return a parser that caches few versions of the file, so typing does not fill the memory."""
    return lru_cache(maxsize=4)(Module)
