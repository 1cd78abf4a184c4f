"""Some entry files with everything of the project that they import."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from profine_ls.errors import ProfineError
from profine_ls.reading.module import Function, Module, load_module
from profine_ls.reading.syntax import self_attribute
from profine_ls.source.imports import find_module
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile

MAX_IMPORTED_FILES = 1000
_MAX_REEXPORTS = 8

NodeT = TypeVar("NodeT", bound=ast.AST, covariant=True)
T = TypeVar("T")


class Located(NamedTuple, Generic[NodeT]):
    module: Module
    node: NodeT


Definition = Located[Function | ast.ClassDef]


class Program:
    def __init__(self, project: Project, entries: Iterable[str]) -> None:
        self.project = project
        self.modules: dict[str, Module] = {}
        self.errors: dict[str, ProfineError] = {}  # files that could not be read or parsed
        self._analyses: dict[object, Any] = {}
        self._found: dict[tuple[str, str], str | None] = {}
        self._imports: dict[str, set[str]] = defaultdict(set)
        self._importers: dict[str, set[str]] = defaultdict(set)
        self._answers: dict[tuple[object, str], bool] = {}
        pending = list(dict.fromkeys(entries))
        limit = len(pending) + MAX_IMPORTED_FILES
        seen = set(pending)
        for path in pending:
            try:
                self.modules[path] = module = load_module(project.read(path))
            except ProfineError as error:
                self.errors[path] = error
                continue
            for imported in self._imported_files(module):
                self._imports[path].add(imported)
                self._importers[imported].add(path)
                if imported not in seen and len(seen) < limit:
                    seen.add(imported)
                    pending.append(imported)

    @property
    def sources(self) -> dict[str, SourceFile]:
        return {path: module.source for path, module in self.modules.items()}

    def analysis(self, compute: Callable[["Program"], T]) -> T:
        """The result of a whole-program analysis, computed once."""
        if compute not in self._analyses:
            self._analyses[compute] = compute(self)
        result: T = self._analyses[compute]
        return result

    def any_related(self, module: Module, test: Callable[[Module], bool]) -> bool:
        """Whether a file that can run with this one passes a test. Other scripts do not count."""
        users = _reachable({module.path}, self._importers)
        for path in _reachable(users, self._imports) & self.modules.keys():
            if (test, path) not in self._answers:
                self._answers[test, path] = test(self.modules[path])
            if self._answers[test, path]:
                return True
        return False

    def calls(self) -> Iterator[Located[ast.Call]]:
        for module in self.modules.values():
            yield from (Located(module, call) for call in module.nodes(ast.Call))

    def definition(self, module: Module, node: ast.AST) -> Definition | None:
        """The project's function or class that a name refers to."""
        if isinstance(node, ast.Name):
            bound = [binding.node for binding in module.bindings(node.id, node)]
            if len(bound) == 1 and isinstance(bound[0], Function | ast.ClassDef):
                return Located(module, bound[0])
        dotted = module.qualified(node)
        return self._imported_definition(module, dotted) if dotted else None

    def lineage(self, module: Module, node: ast.ClassDef) -> list[Located[ast.ClassDef]]:
        """The class, then its ancestors within the project."""
        classes = [Located(module, node)]
        for owner, known in classes:
            for base in known.bases:
                found = self.definition(owner, base)
                if found and isinstance(found.node, ast.ClassDef) and found not in classes:
                    classes.append(Located(found.module, found.node))
        return classes

    def library_bases(self, module: Module, node: ast.ClassDef) -> set[str]:
        bases = (
            owner.qualified(base.value if isinstance(base, ast.Subscript) else base)
            for owner, known in self.lineage(module, node)
            for base in known.bases
        )
        return set(filter(None, bases))

    def method(self, module: Module, node: ast.ClassDef, name: str) -> Located[Function] | None:
        for owner, known in self.lineage(module, node):
            for member in known.body:
                if isinstance(member, Function) and member.name == name:
                    return Located(owner, member)
        return None

    def values(self, module: Module, node: ast.AST) -> list[Located[ast.expr]] | None:
        """Everything that is assigned to a variable or to `self.name`. None if any is unknown."""
        assigned: list[tuple[Module, ast.expr | None]] = []
        if isinstance(node, ast.Name):
            assigned = [(module, binding.value) for binding in module.bindings(node.id, node)]
        elif (name := self_attribute(node)) and (owner := module.class_of(node)):
            for _, known in self.lineage(module, owner):
                assigned += self._attributes.get((known, name), [])
        values = [Located(where, value) for where, value in assigned if value is not None]
        return values if values and len(values) == len(assigned) else None

    def value(self, module: Module, node: ast.AST) -> Located[ast.expr] | None:
        values = self.values(module, node)
        return values[0] if values and len(values) == 1 else None

    @cached_property
    def _attributes(
        self,
    ) -> dict[tuple[ast.ClassDef | None, str], list[tuple[Module, ast.expr | None]]]:
        found = defaultdict(list)
        for module in self.modules.values():
            for node in module.nodes(ast.Attribute):
                if isinstance(node.ctx, ast.Store) and self_attribute(node):
                    value = module.assigned_value(node)
                    found[module.class_of(node), node.attr].append((module, value))
            for call in module.nodes(ast.Call):
                if self_attribute(call.func) == "register_buffer":
                    match call.args:
                        case [ast.Constant(value=str(name)), value, *_]:
                            found[module.class_of(call), name].append((module, value))
        return found

    def _find(self, module: Module, dotted: str) -> str | None:
        key = (module.path.rpartition("/")[0], dotted)
        if key not in self._found:
            self._found[key] = find_module(self.project, module.path, dotted)
        return self._found[key]

    def _imported_files(self, module: Module) -> Iterator[str]:
        names = [alias.name for node in module.nodes(ast.Import) for alias in node.names]
        names += [binding.imported or "" for _, binding in module.imports()]
        for name in dict.fromkeys(names):
            dots = name[: len(name) - len(name.lstrip("."))]
            parts = name[len(dots) :].split(".")
            for count in range(0 if dots else 1, len(parts) + 1):
                if path := self._find(module, dots + ".".join(parts[:count])):
                    yield path

    def _imported_definition(self, module: Module, dotted: str) -> Definition | None:
        for _ in range(_MAX_REEXPORTS):
            package, dot, name = dotted.rpartition(".")
            path = self._find(module, package if package.strip(".") else package + dot)
            if not dot or path not in self.modules:
                return None
            module = self.modules[path]
            bindings = module.bindings(name, module.tree)
            if len(bindings) != 1:
                return None
            if isinstance(bindings[0].node, Function | ast.ClassDef):
                return Located(module, bindings[0].node)
            dotted = bindings[0].imported or ""
        return None


def _reachable(start: set[str], edges: dict[str, set[str]]) -> set[str]:
    reached, pending = set(start), list(start)
    for path in pending:
        new = edges.get(path, set()) - reached
        reached |= new
        pending += new
    return reached
