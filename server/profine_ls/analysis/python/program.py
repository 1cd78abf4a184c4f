"""Holds some of a project's files, and resolves names across them."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from profine_ls.analysis.python.module import Function, Module, load_module
from profine_ls.analysis.python.syntax import self_attribute
from profine_ls.errors import ProfineError
from profine_ls.probe.wire.facts import Facts
from profine_ls.records.profile import ProfileRecord
from profine_ls.source.imports import find_module, names_loaded_by
from profine_ls.source.project import Files, Project
from profine_ls.source.text import SourceFile

MAX_IMPORTED_FILES = 1000
_MAX_REEXPORTS = 8

NodeT = TypeVar("NodeT", bound=ast.AST, covariant=True)
T = TypeVar("T")


class Located(NamedTuple, Generic[NodeT]):
    module: Module
    node: NodeT


Definition = Located[Function | ast.ClassDef]


class RecordedRun(NamedTuple):
    facts: Facts
    sources: Files  # These are the files as they ran.


class Program:
    """This is a set of files. A search covers `modules`, but a name is followed into any file."""

    def __init__(
        self,
        project: Project,
        paths: Iterable[str],
        profile: ProfileRecord | None = None,
        run: RecordedRun | None = None,
    ) -> None:
        self.project = project
        self.profile, self.run = profile, run  # These say what a run cost, and what it did.
        self.errors: dict[str, ProfineError] = {}  # These files could not be read or parsed.
        self._paths = list(dict.fromkeys(paths))
        self._loaded: dict[str, Module] = {}
        self._found: dict[tuple[str, str], str | None] = {}
        self._analyses: dict[object, Any] = {}
        self.modules = self._load_all(self._paths)

    @classmethod
    def with_imports(cls, project: Project, paths: Iterable[str]) -> "Program":
        program = cls(project, paths)
        program._paths = program._and_imported(program._paths)
        program.modules = program._load_all(program._paths)
        return program

    @property
    def sources(self) -> dict[str, SourceFile]:
        return {path: module.source for path, module in self.modules.items()}

    def revised(self, files: Files) -> "Program":
        """Return the program after an edit, parsing only the edited files again."""
        program = Program(self.project.overlaid(files), (), self.profile, self.run)
        program._loaded = {path: m for path, m in self._loaded.items() if path not in files}
        program._found = {name: path for name, path in self._found.items() if path}
        program._paths, program.modules = self._paths, program._load_all(self._paths)
        return program

    def analysis(self, compute: Callable[["Program"], T]) -> T:
        """Compute something about the whole program once."""
        if compute not in self._analyses:
            self._analyses[compute] = compute(self)
        result: T = self._analyses[compute]
        return result

    def gather(
        self, find: Callable[..., Sequence[NodeT]], *arguments: object
    ) -> list[Located[NodeT]]:
        """Collect what `find(module, *arguments)` gives in each file."""
        modules = self.modules.values()
        return [Located(m, node) for m in modules for node in m.fact(find, *arguments)]

    def uses(self, *names: str) -> list[Located[ast.expr]]:
        return self.gather(Module.uses, *names)

    def imported_by(self, module: Module) -> list[Module]:
        """Return the file, and all that it imports directly or indirectly."""
        return list(filter(None, map(self._load, self._and_imported([module.path]))))

    def importers(self, module: Module) -> list[Module]:
        return [m for m in self.modules.values() if module.path in self._imported_files(m)]

    def definition(self, module: Module, node: ast.AST) -> Definition | None:
        """Return the project's function or class that a name refers to."""
        if isinstance(node, ast.Name):
            bound = [binding.node for binding in module.bindings(node.id, node)]
            if len(bound) == 1 and isinstance(bound[0], Function | ast.ClassDef):
                return Located(module, bound[0])
        dotted = module.qualified(node)
        return self._imported_definition(module, dotted) if dotted else None

    def lineage(self, module: Module, node: ast.ClassDef) -> list[Located[ast.ClassDef]]:
        """Return the class, then its ancestors within the project."""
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
        """Return all that is assigned to a variable or `self.name`, or None if any is unknown."""
        assigned: list[tuple[Module, ast.expr | None]] = []
        if isinstance(node, ast.Name):
            assigned = [(module, binding.value) for binding in module.bindings(node.id, node)]
        elif (name := self_attribute(node)) and (owner := module.class_of(node)):
            for where, known in self.lineage(module, owner):
                assigned += [(where, value) for value in where.attribute_values(known, name)]
        values = [Located(where, value) for where, value in assigned if value is not None]
        return values if values and len(values) == len(assigned) else None

    def value(self, module: Module, node: ast.AST) -> Located[ast.expr] | None:
        values = self.values(module, node)
        return values[0] if values and len(values) == 1 else None

    def _load_all(self, paths: Iterable[str]) -> dict[str, Module]:
        return {path: module for path in paths if (module := self._load(path))}

    def _load(self, path: str) -> Module | None:
        if path not in self._loaded and path not in self.errors:
            try:
                self._loaded[path] = load_module(self.project.read(path))
            except ProfineError as error:
                self.errors[path] = error
        return self._loaded.get(path)

    def _and_imported(self, paths: Sequence[str]) -> list[str]:
        reached, seen = list(paths), set(paths)
        for module in filter(None, map(self._load, reached)):
            for imported in self._imported_files(module):
                if imported not in seen and len(seen) < len(paths) + MAX_IMPORTED_FILES:
                    seen.add(imported)
                    reached.append(imported)
        return reached

    def _find(self, module: Module, dotted: str) -> str | None:
        key = (module.path.rpartition("/")[0], dotted)
        if key not in self._found:
            self._found[key] = find_module(self.project, module.path, dotted)
        return self._found[key]

    def _imported_files(self, module: Module) -> Iterator[str]:
        names = [alias.name for node in module.nodes(ast.Import) for alias in node.names]
        names += [binding.imported or "" for _, binding in module.imports()]
        for name in dict.fromkeys(names):
            yield from filter(None, (self._find(module, each) for each in names_loaded_by(name)))

    def _imported_definition(self, module: Module, dotted: str) -> Definition | None:
        for _ in range(_MAX_REEXPORTS):
            package, dot, name = dotted.rpartition(".")
            path = self._find(module, package if package.strip(".") else package + dot)
            if not (dot and path and (imported := self._load(path))):
                return None
            module = imported
            bindings = module.bindings(name, module.tree)
            if len(bindings) != 1:
                return None
            if isinstance(bindings[0].node, Function | ast.ClassDef):
                return Located(module, bindings[0].node)
            dotted = bindings[0].imported or ""
        return None
