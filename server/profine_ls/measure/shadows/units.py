"""Splits an edit into the units that shadow calls can judge, and the set-up that those need."""

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from profine_ls.probe.wire.shadows import Rewritten, SetUp, ShadowEdit, Unit
from profine_ls.source.parsing import parse
from profine_ls.source.statements import first_line, words_in
from profine_ls.source.text import SourceFile
from profine_ls.source.versions import Version

_BLOCKS = ("body", "orelse", "finalbody")
_COMPOUND = ast.For | ast.While | ast.If | ast.With | ast.Try
_DECLARATIONS = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
_LEAVING = ast.Return | ast.Yield | ast.YieldFrom | ast.Await | ast.Global | ast.Nonlocal

Block = Sequence[ast.stmt]


class Split(NamedTuple):
    edit: ShadowEdit
    # The edit is one unit with its set-up, so nothing else could make up for a difference in it.
    stands_alone: bool


def split(baseline: Version, candidate: Version) -> Split:
    changed = candidate.changes_from(baseline)
    found = _Found(has_more=candidate.arguments != baseline.arguments)
    for path, file in changed.items():
        if path in baseline.files:
            _File(path, found, parse(baseline.files[path])).walk(parse(file).body)
        else:
            found.has_more = True
    needed = _needed(found)
    sources = {path: _runnable(file) for path, file in changed.items() if path in baseline.files}
    edit = ShadowEdit(sources, found.rewritten, [step for step, _ in needed])
    left = [each for each in found.set_up if each not in needed]
    acts = any(not isinstance(statement, _DECLARATIONS) for _, statement in left)
    return Split(edit, len(found.rewritten) == 1 and not (found.has_more or acts))


def unit_of(path: str, statements: Block) -> Unit:
    is_function = len(statements) == 1 and isinstance(statements[0], ast.FunctionDef)
    return Unit(path, first_line(statements[0]), statements[-1].end_lineno or 0, is_function)


def name_of(file: SourceFile, unit: Unit) -> str:
    statements = unit.statements_in(parse(file))
    if unit.is_function and isinstance(function := statements[0], ast.FunctionDef):
        return function.name
    return f"the code at {file.place(unit.first_line)}"


@dataclass
class _Found:
    has_more: bool  # The edit also changes something that is neither a unit nor set-up.
    rewritten: list[Rewritten] = field(default_factory=list)
    code: list[ast.stmt] = field(default_factory=list)  # These are the units' new statements.
    owners: list[list[str]] = field(default_factory=list)  # These classes hold the units.
    set_up: list[tuple[SetUp, ast.stmt]] = field(default_factory=list)


class _File:
    def __init__(self, path: str, found: _Found, tree: ast.Module) -> None:
        self._path, self._found, self._tree = path, found, tree

    def walk(self, new: Block, old: Block | None = None, owner: Sequence[str] = ()) -> None:
        """Compare the body of a module or of a class."""
        old = self._tree.body if old is None else old
        known, partners = set(map(ast.dump, old)), dict(_keyed(old))
        for key, statement in _keyed(new):
            if ast.dump(statement) in known:
                continue
            partner = partners.get(key)
            if isinstance(statement, ast.ClassDef) and _has_same_head(partner, statement):
                self.walk(statement.body, getattr(partner, "body", []), [*owner, statement.name])
            elif isinstance(statement, ast.FunctionDef) and isinstance(partner, ast.FunctionDef):
                self._add_function(partner, statement, list(owner))
            elif isinstance(statement, _COMPOUND):
                parts = self._parts([partner], [statement], self._tree) if partner else []
                self._add(parts, [statement], [])
            else:
                self._add_set_up(statement, list(owner))
        kept = set(map(ast.dump, new))
        gone = (s for s in old if not isinstance(s, _DECLARATIONS) and ast.dump(s) not in kept)
        self._found.has_more |= any(isinstance(statement, ast.Expr) for statement in gone)

    def _add_function(self, old: ast.FunctionDef, new: ast.FunctionDef, owner: list[str]) -> None:
        if owner and new.name == "__init__":
            known = set(map(ast.dump, old.body))
            for statement in (each for each in new.body if ast.dump(each) not in known):
                self._add_set_up(statement, owner, in_constructor=True)
            return
        parts = self._parts(old.body, new.body, old)
        if not (parts and parts[0].before.is_function):
            self._add_set_up(new, owner)
            parts = [Rewritten(unit_of(self._path, [old]), unit_of(self._path, [new]), parts=parts)]
        self._add(parts, [new], owner)

    def _add(self, rewritten: list[Rewritten], code: Block, owner: list[str]) -> None:
        self._found.has_more |= not rewritten
        self._found.rewritten += rewritten
        self._found.code += code if rewritten else []
        self._found.owners.append(owner)

    def _add_set_up(
        self, statement: ast.stmt, owner: list[str], in_constructor: bool = False
    ) -> None:
        step = SetUp(self._path, first_line(statement), owner, in_constructor)
        self._found.set_up.append((step, statement))

    def _parts(self, old: Block, new: Block, scope: ast.AST) -> list[Rewritten]:
        """Return the smallest run of statements that holds all changes, if it can stand alone."""
        old, new = _differing(old, new)
        if not old or not new:
            return []
        if len(old) == len(new) == 1 and _has_same_head(old[0], new[0]):
            inner = ((getattr(old[0], name, []), getattr(new[0], name, [])) for name in _BLOCKS)
            changed = [(a, b) for a, b in inner if list(map(ast.dump, a)) != list(map(ast.dump, b))]
            is_inside = len(changed) == 1 and isinstance(old[0], _COMPOUND)
            if is_inside and (parts := self._parts(*changed[0], scope)):
                return parts
        before, after = unit_of(self._path, old), unit_of(self._path, new)
        if before.is_function or after.is_function:
            return [Rewritten(before, after)] if before.is_function == after.is_function else []
        if any(map(_leaves_its_block, [*old, *new])):
            return []
        return [Rewritten(before, after, _outputs(old, scope))]


def _needed(found: _Found) -> list[tuple[SetUp, ast.stmt]]:
    """Return the set-up that the units name, or that such set-up names in turn."""
    needed: list[tuple[SetUp, ast.stmt]] = []
    while True:
        words = words_in(*found.code, *(statement for _, statement in needed))
        wanted = [
            (step, statement)
            for step, statement in found.set_up
            if (step.owner in found.owners if step.in_constructor else words & _bound(statement))
        ]
        if len(wanted) == len(needed):
            return needed
        needed = wanted


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    return {name.id for name in _names([statement]) if isinstance(name.ctx, ast.Store)}


def _keyed(block: Block) -> Iterator[tuple[tuple[str, int], ast.stmt]]:
    """Yield each statement with a key that its edited form has too."""
    seen: list[str] = []
    for statement in block:
        seen.append(getattr(statement, "name", type(statement).__name__))
        yield (seen[-1], seen.count(seen[-1])), statement


def _has_same_head(old: ast.stmt | None, new: ast.stmt) -> bool:
    def head(statement: ast.stmt) -> str:
        bare = copy.copy(statement)
        vars(bare).update((name, []) for name in _BLOCKS if name in vars(bare))
        return ast.dump(bare)

    return old is not None and head(old) == head(new)


def _differing(old: Block, new: Block) -> tuple[Block, Block]:
    """Strip the common ends, but leave each side a statement."""

    def common(first: Iterable[ast.stmt], second: Iterable[ast.stmt], most: int) -> int:
        alike = (ast.dump(a) == ast.dump(b) for a, b in zip(first, second, strict=False))
        return max(0, min(most, len(list(takewhile(bool, alike)))))

    spare = min(len(old), len(new)) - 1
    head = common(old, new, spare)
    tail = common(reversed(old), reversed(new), spare - head)
    return old[head : len(old) - tail], new[head : len(new) - tail]


def _leaves_its_block(node: ast.AST, is_in_a_loop: bool = False) -> bool:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        return False
    if isinstance(node, _LEAVING) or (isinstance(node, ast.Break | ast.Continue) > is_in_a_loop):
        return True
    is_in_a_loop |= isinstance(node, ast.For | ast.While)
    return any(_leaves_its_block(child, is_in_a_loop) for child in ast.iter_child_nodes(node))


def _outputs(block: Block, scope: ast.AST) -> list[str]:
    """Return the variables that a block assigns, and that are read before another assignment."""
    last, outputs = block[-1].end_lineno or 0, []
    added_to = {id(node.target) for node in ast.walk(scope) if isinstance(node, ast.AugAssign)}

    def is_read(name: ast.Name) -> bool:
        return isinstance(name.ctx, ast.Load) or id(name) in added_to

    # The block may be in a loop, so what stands before it comes next after what follows it.
    later = sorted(_names([scope]), key=lambda n: (n.lineno <= last, n.lineno, not is_read(n)))
    for name in sorted({name.id for name in _names(block) if isinstance(name.ctx, ast.Store)}):
        uses = [use for use in later if use.id == name]
        is_accumulated = any(id(use) in added_to for use in uses)
        is_outside = not first_line(block[0]) <= uses[0].lineno <= last
        if is_accumulated or (is_outside and is_read(uses[0])):
            outputs.append(name)
    return outputs


def _names(nodes: Iterable[ast.AST]) -> list[ast.Name]:
    return [each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)]


def _runnable(file: SourceFile) -> str:
    return file.program().decode(file.encoding if file.cell_line(1) is None else "utf-8")
