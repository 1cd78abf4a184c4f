"""What the server and the probe tell each other about shadow calls."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["same", "same_in_distribution", "different", "unknown"]


@dataclass(frozen=True)
class Unit:
    """Locates a function, with its decorators, or consecutive statements of one block."""

    file: str
    first_line: int
    last_line: int
    is_function: bool

    def statements_in(self, tree: ast.AST) -> list[Any]:
        """Return the unit's function, or its statements."""
        names = "body", "orelse", "finalbody"
        blocks = (getattr(node, name, None) for node in ast.walk(tree) for name in names)
        inside = (list(filter(self._holds, block)) for block in blocks if type(block) is list)
        return next(filter(None, inside), [])

    def _holds(self, node: Any) -> bool:
        return self.first_line <= first_line_of(node) and node.end_lineno <= self.last_line


def first_line_of(statement: Any) -> int:
    return int(min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])]))


@dataclass(frozen=True)
class Rewritten:
    """Pairs a unit of the baseline with the lines that take its place."""

    before: Unit
    after: Unit
    outputs: list[str] = field(default_factory=list)  # Later code reads these of its variables.
    # These statements of a function are judged instead if the function holds the training loop.
    parts: list[Rewritten] = field(default_factory=list)


@dataclass(frozen=True)
class SetUp:
    """Locates an edited statement that must run before the rewrite can."""

    file: str
    line: int
    owner: list[str]  # These classes enclose it.
    in_constructor: bool = False  # If so, it runs once for each object of that class.


@dataclass(frozen=True)
class ShadowEdit:
    sources: dict[str, str]  # This is the edited text of each file.
    rewritten: list[Rewritten]
    set_up: list[SetUp]


@dataclass(frozen=True)
class ShadowPlan:
    """Asks for calls of some units to be captured, and for an edit to be judged on them."""

    units: list[list[Unit]]  # Calls of any one unit of each list are enough.
    edit: ShadowEdit | None = None
    draws_s: float = 1.5  # Each side's draws for a test of its distribution take about this long.
    also: list[Unit] = field(default_factory=list)  # These are captured too, but not waited for.


@dataclass
class Value:
    """Describes an argument, an attribute or a global over all captured calls."""

    name: str
    description: str  # It gives the type, the shape and the range.
    sample: str  # This is the user's data.
    is_tensor: bool = False
    shape: list[int] = field(default_factory=list)  # This is a tensor's shape in the first call.
    padding: float = 0.0  # This share of its last axis only repeats `filler`, in every row.
    filler: int | None = None
    is_constant: bool = False  # It is a number, a string or a tuple of them in every call.


@dataclass
class Calls:
    unit: Unit
    captured: int
    repeated: float  # This share of the calls had the constant arguments of an earlier one.
    values: list[Value]


@dataclass
class Mismatch:
    """Says what differed, or why nothing can be said. Only `values` holds the user's data."""

    kind: str
    subject: str = ""
    detail: str = ""
    error: float | None = None
    arguments: str = ""
    values: str = ""
    line: int | None = None  # The rewrite raised here.


@dataclass
class Judged:
    rewritten: Rewritten
    status: Status
    mismatch: Mismatch | None = None
    calls: int = 0
    draws: int = 0
    in_another_order: bool = False  # The status holds only once the result's rows are sorted.
    # Each list has the other units that were under way at some real call of this one.
    callers: list[list[Unit]] = field(default_factory=list)
    # The test would have seen the mean of the results move by this share of their spread.
    sensitivity: float | None = None
    before_ms: float | None = None  # These are the means of a call, with its backward pass.
    after_ms: float | None = None


@dataclass
class Shadowed:
    calls: list[Calls] = field(default_factory=list)
    judged: list[Judged] = field(default_factory=list)
