"""Finds what a rewrite of some code must take into account: what it uses, and what calls it."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.assist.hot_spots import Region
from profine_ls.probe.wire.shadows import Calls
from profine_ls.records.base import Location
from profine_ls.source.statements import words_in

_DEPTH, _MAX_CALLERS = 2, 4
# Torch calls these for whoever has made the object.
_CALLED_BY_TORCH = ("forward", "__call__", "__getitem__", "__getitems__", "__iter__", "__next__")


def helpers_of(program: Program, region: Region) -> list[Location]:
    """Return the project's functions, classes and constants that the code uses, nearest first."""
    found: dict[ast.stmt, Location] = {}
    code = [region.statement]
    for _ in range(_DEPTH):
        words, code = words_in(*code), []
        for module in sorted(program.modules.values(), key=lambda m: m is not region.module):
            for name, statement in _definitions(module, region):
                if name in words and statement not in found and statement is not region.statement:
                    found[statement] = Location(file=module.path, line=statement.lineno)
                    code.append(statement)
    return list(found.values())


def callers_of(program: Program, region: Region) -> list[Location]:
    function, owner = region.statement, region.module.class_of(region.statement)
    if not isinstance(function, ast.FunctionDef):
        return []
    name = owner.name if owner and function.name in _CALLED_BY_TORCH else function.name
    found = [
        Location(file=module.path, line=node.lineno)
        for module in program.modules.values()
        for node in (*module.nodes(ast.Name), *module.nodes(ast.Attribute))
        if name == getattr(node, "id", getattr(node, "attr", None))
        if not module.is_within(node, owner if owner and name == owner.name else function)
    ]
    return found[:_MAX_CALLERS]


def told_of(calls: Calls | None, with_samples: bool) -> list[str]:
    """Describe the values that the code was really given."""
    if calls is None:
        return []
    told = [
        f"{value.name}: {value.description}"
        + (f"; it begins {value.sample}" if with_samples and value.sample else "")
        for value in calls.values
    ]
    repeats = f"{calls.repeated:.0%} of the calls repeat the arguments of an earlier one"
    return [*told, repeats] if calls.repeated > 0.1 else told


def _definitions(module: Module, region: Region) -> Iterator[tuple[str, ast.stmt]]:
    """Yield a file's top-level names and, in the region's own file, the methods of its class."""
    owner = region.module.class_of(region.statement) if module is region.module else None
    for statement in (*(owner.body if owner else ()), *module.tree.body):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name, statement
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from ((n.id, statement) for n in names if isinstance(n.ctx, ast.Store))
