"""Some entry files with everything of the project that they import."""

import ast
import copy
import math
from collections import defaultdict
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
    sources: Files  # as they ran


class Program:
    def __init__(
        self,
        project: Project,
        entries: Iterable[str],
        profile: ProfileRecord | None = None,
        run: RecordedRun | None = None,
        neighbours: Iterable[str] = (),
        max_bytes: float = math.inf,
    ) -> None:
        """After the entries, `neighbours` and imports are loaded while the text is that small."""
        self.project = project
        self.profile = profile  # what a run of this code cost
        self.run = run  # and what it did
        self.max_bytes = max_bytes
        self.modules: dict[str, Module] = {}
        self.errors: dict[str, ProfineError] = {}  # files that could not be read or parsed
        self._analyses: dict[object, Any] = {}
        self._found: dict[tuple[str, str], str | None] = {}
        self._imports: dict[str, set[str]] = defaultdict(set)
        self._importers: dict[str, set[str]] = defaultdict(set)
        self._related: dict[str, set[str]] = {}
        # By question, the files that have an answer. A revision inherits all but its own files'.
        self._answers: dict[object, dict[str, Any]] = {}
        self._inherited: dict[object, tuple[dict[str, Any], set[str]]] = {}
        pending = list(dict.fromkeys(entries))
        required, limit, size = len(pending), len(pending) + MAX_IMPORTED_FILES, 0
        pending += neighbours
        seen = set(pending)
        for number, path in enumerate(pending):
            if number >= required and size > max_bytes:
                break
            try:
                self.modules[path] = module = load_module(project.read(path))
            except ProfineError as error:
                self.errors[path] = error
                continue
            size += len(module.source.text)
            for imported in self._imported_files(module):
                self._imports[path].add(imported)
                self._importers[imported].add(path)
                if imported not in seen and len(seen) < limit:
                    seen.add(imported)
                    pending.append(imported)

    @property
    def sources(self) -> dict[str, SourceFile]:
        return {path: module.source for path, module in self.modules.items()}

    def revised(self, files: Iterable[SourceFile]) -> "Program | None":
        """The program after an edit, at the cost of the edited files. None if imports changed."""
        changed = {file.path: file for file in files}
        program = copy.copy(self)
        program.project = self.project.overlaid(changed)
        program.modules, program.errors = dict(self.modules), dict(self.errors)
        program._analyses, program._answers = {}, {}
        program._inherited = {
            **{
                question: (old, {*stale, *changed})
                for question, (old, stale) in self._inherited.items()
            },
            **{question: (answers, set(changed)) for question, answers in self._answers.items()},
        }
        for path, file in changed.items():
            if path not in self.modules and path not in self._imports:
                return None
            try:
                program.modules[path] = module = load_module(file)
            except ProfineError as error:
                program.modules.pop(path, None)
                program.errors[path] = error
                program._imports.setdefault(path, set())
                continue
            program.errors.pop(path, None)
            if set(program._imported_files(module)) != self._imports.get(path, set()):
                return None
        return program

    def without_facts(self) -> "Program":
        """What the text alone tells."""
        program = copy.copy(self)
        program.run, program._analyses = None, {}
        return program

    def analysis(self, compute: Callable[["Program"], T]) -> T:
        """The result of a whole-program analysis, computed once."""
        if compute not in self._analyses:
            self._analyses[compute] = compute(self)
        result: T = self._analyses[compute]
        return result

    def gather(
        self, find: Callable[..., Sequence[NodeT]], *arguments: object, near: Module | None = None
    ) -> list[Located[NodeT]]:
        """What `find(module, *arguments)` gives in each file, or in those related to `near`."""
        answers = self._answers_to(find, arguments)
        paths = answers.keys() if near is None or not answers else self.related_to(near)
        return [
            Located(self.modules[path], node)
            for path in sorted(answers.keys() & paths)
            for node in answers[path]
        ]

    def any_related(self, module: Module, test: Callable[..., object], *arguments: object) -> bool:
        """Whether a file that can run with this one passes a test. Other scripts do not count."""
        answers = self._answers_to(test, arguments)
        return bool(answers) and not answers.keys().isdisjoint(self.related_to(module))

    def mentions(self, module: Module, *words: str) -> bool:
        return self.any_related(module, Module.mentions, *words)

    def importers(self, module: Module) -> list[Module]:
        """The file, and those that import it directly or not."""
        paths = _reachable({module.path}, self._importers) & self.modules.keys()
        return [self.modules[path] for path in sorted(paths)]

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
            for where, known in self.lineage(module, owner):
                assigned += [(where, value) for value in where.attribute_values(known, name)]
        values = [Located(where, value) for where, value in assigned if value is not None]
        return values if values and len(values) == len(assigned) else None

    def value(self, module: Module, node: ast.AST) -> Located[ast.expr] | None:
        values = self.values(module, node)
        return values[0] if values and len(values) == 1 else None

    def _answers_to(self, ask: Callable[..., T], arguments: tuple[object, ...]) -> dict[str, T]:
        question = (ask, arguments)
        if question not in self._answers:
            inherited, stale = self._inherited.get(question) or ({}, self.modules.keys())
            answers = dict(inherited)
            for path in stale:
                answers.pop(path, None)
                if path in self.modules and (answer := ask(self.modules[path], *arguments)):
                    answers[path] = answer
            self._answers[question] = answers
        return self._answers[question]

    def related_to(self, module: Module) -> set[str]:
        if module.path not in self._related:
            users = _reachable({module.path}, self._importers)
            self._related[module.path] = _reachable(users, self._imports) & self.modules.keys()
        return self._related[module.path]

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
