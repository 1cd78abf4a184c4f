"""What a rule is, and what it says."""

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from profine_ls.reading.module import Module
from profine_ls.reading.program import Program


@dataclass(frozen=True)
class Fix:
    """Changes to the finding's file. Code is given as text, and placed by libcst."""

    replacements: Mapping[ast.expr, str] = field(default_factory=dict)
    new_keywords: Mapping[ast.Call, str] = field(default_factory=dict)  # `name=value`
    unwrapped_calls: tuple[ast.Call, ...] = ()  # `x.method(...)` becomes `x`
    removals: tuple[ast.stmt, ...] = ()
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    module: Module
    node: ast.expr | ast.stmt  # what to underline
    message: str
    fix: Fix | str  # or why there is none
    # The lines whose time the fix would reduce, if they are not the node's own.
    cost_lines: frozenset[tuple[str, int]] | None = None


@dataclass(frozen=True)
class Rule:
    id: str
    find: Callable[[Program, Module], Iterable[Finding]]
