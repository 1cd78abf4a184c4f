"""Groups costly lines into the pieces of code that one rewrite would cover."""

import ast
from collections.abc import Iterable

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import lines_of
from profine_ls.analysis.training_code import written_loops
from profine_ls.records.base import Location
from profine_ls.records.llm import HotSpot
from profine_ls.records.profile import LineCost
from profine_ls.source.text import FileLine

# This share of the step leaves out compute and communication, which a rewrite seldom shortens.
_MIN_AVOIDABLE_SHARE = 0.1


def hot_spots(
    program: Program, costs: Iterable[LineCost], covered: Iterable[Location] = ()
) -> list[HotSpot]:
    """Return the hot spots that hold no `covered` place, the most promising first."""
    groups: dict[FileLine, list[LineCost]] = {}
    for cost in costs:
        if cost.file in program.modules and cost.share:
            groups.setdefault(_region(program, cost), []).append(cost)
    taken = {_region(program, place) for place in covered if place.file in program.modules}
    spots = []
    for region, lines in sorted(groups.items(), key=lambda item: -_avoidable(item[1])):
        if region not in taken and _avoidable(lines) >= _MIN_AVOIDABLE_SHARE:
            top = max(lines, key=lambda cost: cost.share)
            share, ms = sum(c.share for c in lines), sum(c.cost_ms for c in lines)
            spots.append(HotSpot(file=top.file, line=top.line, share=share, cost_ms=ms))
    return spots


def _avoidable(lines: Iterable[LineCost]) -> float:
    def fixed_ms(cost: LineCost) -> float:
        return cost.bounds_ms.get("compute", 0.0) + cost.bounds_ms.get("communication", 0.0)

    return sum(cost.share * (1 - fixed_ms(cost) / cost.cost_ms) for cost in lines if cost.cost_ms)


def _region(program: Program, place: Location) -> FileLine:
    """Return the start of the outermost statement around a line.

    Classes, and statements that hold a training loop, are too large to count.
    """
    module = program.modules[place.file]
    loops = [loop for where, loop in program.analysis(written_loops) if where is module]
    for statement in _statements_at(module, place.line):
        holds_loop = any(module.is_within(loop, statement) for loop in loops)
        if not holds_loop and not isinstance(statement, ast.ClassDef):
            return place.file, statement.lineno
    return place.file, place.line


def _statements_at(module: Module, line: int) -> list[ast.stmt]:
    outer = (statement for statement in module.tree.body if line in lines_of(statement))
    nodes = (node for statement in outer for node in ast.walk(statement))
    return [node for node in nodes if isinstance(node, ast.stmt) and line in lines_of(node)]
