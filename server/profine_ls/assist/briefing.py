"""Describes a profile for a prompt, with the line numbers of the current code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from profine_ls.attribution import bottlenecks
from profine_ls.errors import ProfineError
from profine_ls.records.base import Location
from profine_ls.records.profile import MIN_HOT_SHARE, LineCost, RunLine, hot_lines
from profine_ls.report import facts, sentences
from profine_ls.report.notes import time_span
from profine_ls.source.project import Files
from profine_ls.store.measurements import Measurements

_OPERATORS_TOLD = 3


@dataclass(frozen=True)
class Briefing:
    script: str | None
    files: Files
    measurements: Measurements | None

    @cached_property
    def costs(self) -> list[LineCost]:
        """Return the costs of the lines that the current code still has, the costliest first."""
        if self.measurements is None:
            return []
        costs = (
            cost.model_copy(update={"line": line})
            for file in self.files.values()
            for line, cost in self.measurements.line_costs(file).items()
            if cost is not None
        )
        return sorted(costs, key=lambda cost: (-cost.share, cost.file, cost.line))

    @cached_property
    def outside(self) -> list[RunLine]:
        """Return the lines that take time in the start-up or between the steps."""
        measured = self.measurements
        return (
            [x for f in self.files.values() for x in measured.outside_lines(f)] if measured else []
        )

    @property
    def hot_lines(self) -> list[LineCost]:
        return hot_lines(self.costs)

    def has_cost_outside(self, place: Location) -> bool:
        return any(line.key == place.key for line in self.outside)

    def cost_at(self, place: Location) -> LineCost:
        if self.measurements is None:
            raise ProfineError("Nothing was measured yet. Profile the script first.", self.script)
        for cost in self.costs:
            if cost.key == place.key:
                return cost
        message = "The profile has no cost for this line. If it has changed, profile again."
        raise ProfineError(message, place.file, place.line)

    def files_by_cost(self, *also: str) -> Files:
        """Return the files in `also`, those with hot lines, and the script, in that order."""
        paths = [*also, *(cost.file for cost in self.hot_lines), self.script or ""]
        return {path: self.files[path] for path in paths if path in self.files}

    def told_about(self, costs: Sequence[LineCost], outside: Sequence[RunLine]) -> list[str]:
        """Describe the step, and of the lines only these."""
        lines = sorted((c for c in costs if c.share >= MIN_HOT_SHARE), key=lambda c: -c.share)
        elsewhere = [_outside(line) for line in outside if line.outside_share >= MIN_HOT_SHARE]
        return [*self.told()[:1], *elsewhere, *map(_line, lines or costs[:1])]

    def told(self, *also: LineCost) -> list[str]:
        if self.measurements is None:
            return []
        profile = self.measurements.profile
        machine = f"{sentences.machine(profile)}, with torch {profile.environment.torch}"
        others = (cost for cost in also if cost not in self.hot_lines)
        return [
            f"{sentences.step_with_mean(profile)} on the {machine}.",
            bottlenecks.interpret(profile).summary,
            *(f"{label}: {text}" for label, text in facts.profile_facts(profile)),
            *(facts.observed_facts(profile.observed) if profile.observed else ()),
            *map(_line, [*self.hot_lines, *others]),
        ]


def _line(cost: LineCost) -> str:
    operators = "; ".join(
        f"{found.calls:g} × {found.name} {found.shapes}"
        for found in cost.operators[:_OPERATORS_TOLD]
    )
    told = f"{cost}: {sentences.cost(cost.cost_ms, cost.share)}. {bottlenecks.explain(cost)}"
    return f"{told} Operators: {operators}" if operators else told


def _outside(line: RunLine) -> str:
    part = max(line.parts_ms, key=line.parts_ms.__getitem__)
    spent = f"{time_span(line.outside_ms)} in {bottlenecks.PARTS.get(part, part)}"
    return f"{line}: {spent}, {sentences.percent(line.outside_share)} of the whole run."
