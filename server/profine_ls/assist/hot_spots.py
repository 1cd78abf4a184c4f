"""Groups costly lines into the pieces of code that one rewrite would cover."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import lines_of
from profine_ls.analysis.training_code import written_loops
from profine_ls.assist.briefing import Briefing
from profine_ls.measure.shadows.units import unit_of
from profine_ls.measure.versions import moved_places
from profine_ls.probe.wire.shadows import Unit
from profine_ls.records.base import Location
from profine_ls.records.llm import HotSpot
from profine_ls.records.profile import MIN_OUTSIDE_SHARE, LineCost, RunLine

# This share of the step leaves out compute and communication, which a rewrite seldom shortens.
MIN_AVOIDABLE_SHARE = 0.1


@dataclass
class Region:
    """This is a function, or a statement outside any, with its lines' costs."""

    module: Module
    statement: ast.stmt
    costs: list[LineCost] = field(default_factory=list, repr=False)
    outside: list[RunLine] = field(default_factory=list, repr=False)
    share_of_the_steps: float = 1.0  # All steps together take this much of the run.

    @property
    def unit(self) -> Unit:
        return unit_of(self.module.path, [self.statement])

    @property
    def name(self) -> str:
        if isinstance(self.statement, ast.FunctionDef):
            return _qualified(self.module, self.statement)
        return f"the code at {self.module.source.place(self.statement.lineno)}"

    @property
    def share(self) -> float:
        return sum(cost.share for cost in self.costs)

    @property
    def avoidable_share(self) -> float:
        def fixed_ms(cost: LineCost) -> float:
            return cost.bounds_ms.get("compute", 0.0) + cost.bounds_ms.get("communication", 0.0)

        return sum(c.share * (1 - fixed_ms(c) / c.cost_ms) for c in self.costs if c.cost_ms)

    @property
    def outside_share(self) -> float:
        """Return its share of the run outside the steps, if that is enough to be worth an edit."""
        share = sum(line.outside_share for line in self.outside)
        return share if share >= MIN_OUTSIDE_SHARE else 0.0

    @property
    def acts_outside(self) -> bool:
        return self.outside_share > self.avoidable_share * self.share_of_the_steps

    @property
    def worth(self) -> float:
        """Return the share of the whole run that a rewrite could save at best."""
        return self.avoidable_share * self.share_of_the_steps + self.outside_share

    @property
    def spot(self) -> HotSpot:
        ms = sum(cost.cost_ms for cost in self.costs)
        if self.acts_outside:
            file, line = max(self.outside, key=lambda each: each.outside_share).key
            return HotSpot(file=file, line=line, share=self.worth, cost_ms=ms, whole="run")
        file, line = max(self.costs, key=lambda cost: cost.share).key
        return HotSpot(file=file, line=line, share=self.share, cost_ms=ms)

    def holds(self, place: Location) -> bool:
        return place.file == self.module.path and place.line in lines_of(self.statement)

    def found_in(self, other: Program) -> "Region | None":
        """Return the same function or statement in another version of the code."""
        if (module := other.modules.get(self.module.path)) is None:
            return None
        if isinstance(self.statement, ast.FunctionDef):
            same = (f for f in module.nodes(ast.FunctionDef) if _qualified(module, f) == self.name)
            return next((Region(module, function) for function in same), None)
        start = Location(file=module.path, line=self.statement.lineno)
        files = {module.path: self.module.source}, {module.path: module.source}
        return next((region_at(other, place) for place in moved_places([start], *files)), None)


def regions(program: Program, briefing: Briefing) -> list[Region]:
    """Return the regions that have a cost, the most promising first."""
    found: dict[ast.stmt, Region] = {}
    for cost in briefing.costs:
        if cost.share and (region := region_at(program, cost)):
            found.setdefault(region.statement, region).costs.append(cost)
    for line in briefing.outside:
        if region := region_at(program, line):
            found.setdefault(region.statement, region).outside.append(line)
    if measured := briefing.measurements:
        for region in found.values():
            region.share_of_the_steps = measured.profile.share_of_the_steps
    costly = (region for region in found.values() if region.costs or region.outside_share)
    return sorted(costly, key=lambda region: -region.worth)


def hot_spots(
    program: Program, briefing: Briefing, covered: Iterable[Location] = ()
) -> list[HotSpot]:
    """Return the hot spots that hold no `covered` place, the most promising first."""
    found, places = regions(program, briefing), list(covered)
    hot = (r for r in found if r.avoidable_share >= MIN_AVOIDABLE_SHARE or r.outside_share)
    return [region.spot for region in hot if not any(map(region.holds, places))]


def is_edited_outside(program: Program, briefing: Briefing, places: Iterable[Location]) -> bool:
    """Return whether any of these lines is in code that mostly costs time outside the steps."""
    outside = [region for region in regions(program, briefing) if region.acts_outside]
    return any(region.holds(place) for place in places for region in outside)


def region_at(program: Program, place: Location) -> Region | None:
    """Return the outermost statement around a line.

    Classes, and statements that hold a training loop, are too large to count.
    """
    if (module := program.modules.get(place.file)) is None:
        return None
    loops = [loop for where, loop in program.analysis(written_loops) if where is module]
    statements = list(_statements_at(module, place.line))
    for statement in statements:
        holds_loop = any(module.is_within(loop, statement) for loop in loops)
        if not holds_loop and not isinstance(statement, ast.ClassDef):
            return Region(module, statement)
    return Region(module, statements[-1]) if statements else None


def _qualified(module: Module, function: ast.FunctionDef) -> str:
    owners = (each for each in module.ancestors(function) if hasattr(each, "name"))
    return ".".join(reversed([function.name, *(str(vars(each)["name"]) for each in owners)]))


def _statements_at(module: Module, line: int) -> Iterator[ast.stmt]:
    outer = (statement for statement in module.tree.body if line in lines_of(statement))
    nodes = (node for statement in outer for node in ast.walk(statement))
    return (node for node in nodes if isinstance(node, ast.stmt) and line in lines_of(node))
