"""Finds reads of one row of a data frame, and the arrays that could stand in for them."""

import ast
import re
from typing import NamedTuple

from profine_ls.analysis.python.loops import conditions_of
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.syntax import (
    method_name,
    names_in,
    self_attribute,
    string,
    variable,
    variables_read,
)
from profine_ls.rules.base import Fix, Module, Program, Reason, because
from profine_ls.rules.spelling import text_of
from profine_ls.source.statements import words_in

INDEXERS = ("iloc", "loc")
# These work on an array's element as they do on a frame's.
_COMMON_METHODS = ("astype", "item", "lower", "replace", "reshape", "split", "strip", "tolist")


class Cells(NamedTuple):
    node: ast.expr  # An array's element can replace this expression.
    array: str  # This is the code for the array of all rows.
    name: str


class _NotUnderstood(Exception):
    pass


def row_reads(function: Function) -> list[ast.Subscript]:
    subscripts = (node for node in ast.walk(function) if isinstance(node, ast.Subscript))
    return [node for node in subscripts if getattr(node.value, "attr", None) in INDEXERS]


def cells_read(program: Program, module: Module, getter: Function) -> list[Cells] | None:
    """Return the cells read, or None unless each read is understood and its frame never changes."""
    try:
        return [c for read in row_reads(getter) for c in _Reader(program, module, getter).of(read)]
    except _NotUnderstood:
        return None


def as_arrays(program: Program, module: Module, getter: Function) -> Fix | Reason:
    owner, cells = module.parent(getter), cells_read(program, module, getter)
    methods = owner.body if isinstance(owner, ast.ClassDef) else []
    builder = next((m for m in methods if isinstance(m, Function) and m.name == "__init__"), None)
    if not cells or not builder or any(isinstance(n, ast.Return) for n in ast.walk(builder)):
        return because("row_use_not_understood")
    taken, names = words_in(*methods), dict[str, str]()
    for found in sorted(cells, key=lambda found: (found.node.lineno, found.node.col_offset)):
        if found.array not in names:
            name = f"{found.name}_values"
            numbered = (f"{name}_{number}" for number in range(2, len(cells) + len(taken)))
            names[found.array] = next(new for new in (name, *numbered) if new not in taken)
            taken.add(names[found.array])
    index = getter.args.args[1].arg
    rows = map(module.parent, row_reads(getter))
    replaced = {found.node for found in cells}
    return Fix(
        replacements={found.node: f"self.{names[found.array]}[{index}]" for found in cells},
        removals=tuple(r for r in rows if isinstance(r, ast.Assign) and r.value not in replaced),
        after={builder.body[-1]: "\n".join(f"self.{n} = {array}" for array, n in names.items())},
    )


class _Reader:
    def __init__(self, program: Program, module: Module, getter: Function) -> None:
        self._program, self._module, self._getter = program, module, getter
        parameters = getter.args.args
        self._require(getter.name == "__getitem__" and len(parameters) == 2)
        self._index = parameters[1].arg

    def of(self, read: ast.Subscript) -> list[Cells]:
        assert isinstance(read.value, ast.Attribute)
        module, frame = self._module, read.value.value
        row, *columns = read.slice.elts if isinstance(read.slice, ast.Tuple) else [read.slice]
        self._require(variable(row) == self._index and len(columns) < 2)
        self._require_fixed(frame, *columns)
        table = text_of(module, frame)
        # `loc` goes by the index's labels, which need not be in order.
        rows = ":" if read.value.attr == "iloc" else f"range(len({table}))"
        if columns:
            table += f".{read.value.attr}[{rows}, {text_of(module, columns[0])}]"
            return [self._cells(read, table, columns[0] if _has_name(columns[0]) else frame)]
        table += "" if rows == ":" else f".loc[{rows}]"
        uses = self._uses_of(read)
        keys = [self._column_in(use) for use in uses]
        if not any(keys):
            return [self._cells(read, table, frame)]
        cells = []
        for use, key in zip(uses, keys, strict=True):
            selected = module.parent(use)
            if key is None or not isinstance(selected, ast.expr):
                raise _NotUnderstood
            self._require_fixed(key)
            cells.append(self._cells(selected, f"{table}[{ast.unparse(key)}]", key))
        return cells

    def _uses_of(self, node: ast.expr) -> list[ast.expr]:
        """Return the reads of the variable that the node is assigned to, or else the node."""
        match self._module.parent(node):
            case ast.Assign(targets=[ast.Name() as name]):
                return list(self._module.reads(name))
        return [node]

    def _column_in(self, row: ast.expr) -> ast.expr | None:
        match self._module.parent(row):
            case ast.Subscript(value=value, slice=key, ctx=ast.Load()) if value is row:
                # A number may be a label or a position.
                self._require(_has_name(key) or isinstance(key, ast.List))
                return key
            case ast.Attribute(attr=name) as read if name not in ("values", "to_numpy", "name"):
                is_called = getattr(self._module.parent(read), "func", None) is read
                return None if is_called else ast.Constant(name)
        return None

    def _cells(self, node: ast.expr, table: str, named: ast.expr) -> Cells:
        module, options = self._module, ""
        outer = module.parent(node)
        call = module.parent(outer or node)
        if isinstance(outer, ast.Attribute) and outer.attr == "values":
            node = outer
        elif isinstance(call, ast.Call) and call.func is outer and method_name(call) == "to_numpy":
            node, options = call, ", ".join(map(ast.unparse, (*call.args, *call.keywords)))
        else:
            for use in self._uses_of(node):
                self._require_common_methods(use)
        # A column may exist only in the frames that take that branch.
        returns = (n for n in ast.walk(self._getter) if isinstance(n, ast.Return))
        self._require(not conditions_of(module, node, self._getter))
        self._require(all((found.end_lineno or 0) >= node.lineno for found in returns))
        return Cells(node, f"{table}.to_numpy({options})", _name_for(named))

    def _require_common_methods(self, node: ast.AST) -> None:
        while isinstance(outer := self._module.parent(node), ast.Attribute):
            self._require(outer.attr in _COMMON_METHODS)
            node = self._module.parent(outer) or outer

    def _require_fixed(self, *nodes: ast.expr) -> None:
        """Require that the nodes use only attributes that the constructor alone sets."""
        for node in nodes:
            self._require(names_in(node) <= {"self"})
            for part in filter(self_attribute, ast.walk(node)):
                values = self._program.values(self._module, part) or []
                setters = {getattr(where.function_of(v), "name", "") for where, v in values}
                self._require(setters == {"__init__"})
        index = self._module.bindings(self._index, self._getter.body[0])
        self._require(all(is_own_index(self._module, b.node) for b in index))

    @staticmethod
    def _require(condition: bool) -> None:
        if not condition:
            raise _NotUnderstood


def is_own_index(module: Module, binding: ast.AST) -> bool:
    """Tell whether the binding is the parameter itself, or `index = index.tolist()`."""
    value = module.assigned_value(binding) if isinstance(binding, ast.Name) else None
    return isinstance(binding, ast.arg) or (value is not None and method_name(value) == "tolist")


def _has_name(key: ast.expr) -> bool:
    return string(key) is not None or self_attribute(key) is not None


def _name_for(node: ast.expr) -> str:
    text = string(node.slice if isinstance(node, ast.Subscript) else node)
    text = text or min(variables_read(node), default="column").rpartition(".")[2]
    name = re.sub(r"_?(col|column|name)s?$", "", re.sub(r"\W+", "_", text.lower())).strip("_")
    return name if name.isidentifier() and name.isascii() else "column"
