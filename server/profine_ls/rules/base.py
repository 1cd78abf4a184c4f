"""Defines rules, findings and fixes. Rules import the types of their signatures from here."""

import ast
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields

from profine_ls.analysis.configuration import Key
from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.module import Module as Module
from profine_ls.analysis.python.program import Program as Program
from profine_ls.analysis.python.syntax import keyword
from profine_ls.records.profile import ProfileRecord
from profine_ls.records.reasons import Reason as Reason
from profine_ls.records.reasons import because as because
from profine_ls.source.text import Lines

# A switch that acts on no line in particular has these cost lines.
WHOLE_STEP: Lines = frozenset()


@dataclass(frozen=True)
class Fix:
    """This describes changes to the finding's file. Code is given as text, and libcst places it."""

    replacements: Mapping[ast.expr, str] = field(default_factory=dict)
    # The text is `name=value, ...`.
    new_keywords: Mapping[ast.Call, str] = field(default_factory=dict)
    removed_keywords: tuple[ast.expr, ...] = ()  # Each is known by its value.
    unwrapped_calls: tuple[ast.Call, ...] = ()  # Here, `x.method(...)` becomes `x`.
    renamed_attributes: Mapping[ast.Attribute, str] = field(default_factory=dict)
    # Each line is a decorator, which goes below the function's own.
    decorators: Mapping[Function, str] = field(default_factory=dict)
    removals: tuple[ast.stmt, ...] = ()
    # These go with their comments, which new code holds. Those above stay if `before` replaces it.
    moved: tuple[ast.stmt, ...] = ()
    before: Mapping[ast.stmt, str] = field(default_factory=dict)
    after: Mapping[ast.stmt, str] = field(default_factory=dict)
    # Each group of adjacent statements takes the place of the `...` in its code.
    wraps: Mapping[tuple[ast.stmt, ...], str] = field(default_factory=dict)
    unwrapped_blocks: tuple[ast.With, ...] = ()
    imports: tuple[str, ...] = ()
    elsewhere: Mapping[Module, "Fix"] = field(default_factory=dict)
    new_files: Mapping[str, str] = field(default_factory=dict)
    # These are new values in configuration files.
    settings: Mapping[Key, str] = field(default_factory=dict)

    def __or__(self, other: "Fix") -> "Fix":
        both = {f.name: (getattr(self, f.name), getattr(other, f.name)) for f in fields(self)}
        merged = {name: a + b if isinstance(a, tuple) else a | b for name, (a, b) in both.items()}
        for name in ("before", "after"):
            for statement in both[name][0].keys() & both[name][1].keys():
                merged[name][statement] = _one_after_another(*(c[statement] for c in both[name]))
        for module in self.elsewhere.keys() & other.elsewhere.keys():
            merged["elsewhere"][module] = self.elsewhere[module] | other.elsewhere[module]
        return Fix(**merged)

    @property
    def beside(self) -> tuple[ast.stmt | ast.expr, ...]:
        """Return the nodes that the fix changes without changing what is inside them."""
        blocks = (*self.unwrapped_blocks, *self.decorators)
        return (*self.before, *self.after, *self.renamed_attributes, *blocks)

    @property
    def rewritten(self) -> tuple[ast.stmt | ast.expr, ...]:
        calls = (*self.new_keywords, *self.removed_keywords, *self.unwrapped_calls)
        wrapped = (node for group in self.wraps for node in group)
        return (*self.replacements, *calls, *self.removals, *self.moved, *wrapped)

    def in_file(self, module: Module) -> "Fix":
        return Fix(elsewhere={module: self})


def _one_after_another(first: str, second: str) -> str:
    """Join two pieces of code. Blank lines that both ask for between them count once."""
    if first == second:
        return first
    return first + second.lstrip("\n") if first.endswith("\n\n") else f"{first}\n{second}"


def combined(fixes: Iterable[Fix]) -> Fix:
    return functools.reduce(operator.or_, fixes, Fix())


def all_of(*parts: Fix | Reason) -> Fix | Reason:
    """Combine the fixes, or return the first reason against one of them."""
    fixes = [part for part in parts if isinstance(part, Fix)]
    return next((part for part in parts if isinstance(part, Reason)), None) or combined(fixes)


def with_keywords(call: ast.Call, /, **values: str) -> Fix:
    """Set keyword arguments, whether or not the call has them."""
    given = {name: keyword(call, name) for name in values}
    new = ", ".join(f"{name}={code}" for name, code in values.items() if given[name] is None)
    replacements = {old: values[name] for name, old in given.items() if old is not None}
    return Fix(replacements=replacements, new_keywords={call: new} if new else {})


@dataclass(frozen=True)
class Finding:
    module: Module
    node: ast.expr | ast.stmt  # The editor underlines this node.
    message: str
    fix: Fix | Reason | None = None  # A reason says why there is no fix, and plain advice has None.
    # The fix would reduce the time of these lines. None stands for the node's own.
    cost_lines: Lines | None = None
    needs_proof: bool = False  # Not even `--unsafe-fixes` may apply this lint's fix.
    setup_s: float = 0.0  # The fix adds these seconds before the first step.
    is_safe: bool = False  # The lines that the fix touches prove it, for every input.


@dataclass(frozen=True)
class Lint:
    id: str
    find: Callable[[Program, Module], Iterable[Finding]]


@dataclass(frozen=True)
class Rule:
    """This is a switch or a step rewrite. A framework's options are in its catalog entry."""

    id: str
    find: Callable[[StepFacts, Module], Iterable[Finding]] = lambda *_: ()
    # If this gives a reason, the run has left it nothing to find.
    why_not: Callable[[StepFacts], Reason | None] = lambda _: None
    # If this gives a reason, its findings would gain nothing on the profiled machine.
    no_effect: Callable[[ProfileRecord], Reason | None] = lambda _: None


def with_block(statements: Sequence[ast.stmt], manager: str) -> dict[tuple[ast.stmt, ...], str]:
    return {tuple(statements): f"with {manager}:\n    ..."}
