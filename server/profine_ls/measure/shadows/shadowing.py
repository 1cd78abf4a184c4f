"""Runs shadow calls in a baseline that stays alive, so that each further rewrite takes seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from profine_ls.errors import ProfineError
from profine_ls.measure.launching.keeping import KeptRun, key_of
from profine_ls.measure.launching.launcher import BASELINE, SEED, Launcher
from profine_ls.measure.room import runs_that_fit
from profine_ls.measure.shadows.units import name_of, split
from profine_ls.probe.wire.shadows import (
    Calls,
    Judged,
    Mismatch,
    Rewritten,
    Shadowed,
    ShadowPlan,
    Status,
    Unit,
)
from profine_ls.records.base import Location
from profine_ls.records.reasons import Reason, because
from profine_ls.runners.failures import ScriptFailed
from profine_ls.source.versions import Version

_THOROUGH_S = 5.0
_WORST_FIRST: tuple[Status, ...] = ("different", "unknown", "same_in_distribution", "same")


@dataclass(frozen=True)
class Shadowing:
    """Holds what shadow calls showed of an edit."""

    candidate: Version
    judged: Sequence[Judged]
    stands_alone: bool = False
    problem: Reason | None = None  # If there is one, no call could be made.

    @property
    def status(self) -> Status:
        """Return the verdict. A difference in one part of a larger edit may be made up for."""
        worst = self._worst.status if self.judged else "unknown"
        if worst == "different":
            return worst if self.stands_alone else "unknown"
        return "unknown" if any(each.in_another_order for each in self.outermost) else worst

    @property
    def gain(self) -> float | None:
        times = [(each.before_ms, each.after_ms) for each in self.outermost]
        if not times or not all(before and after for before, after in times):
            return None
        return sum(before or 0 for before, _ in times) / sum(after or 0 for _, after in times)

    @property
    def outermost(self) -> list[Judged]:
        """Return the units that do not only run within a sound one, which answers for them."""
        sound = {each.rewritten.before for each in self.judged if each.status.startswith("same")}
        return [
            each
            for each in self.judged
            if not each.callers or any(map(sound.isdisjoint, each.callers))
        ]

    def reason(self, with_values: bool = True) -> Reason:
        """Say what was found. Without `with_values`, the reason holds none of the user's data."""
        if not self.judged:
            return self.problem or because("shadow_no_unit")
        return self.reason_of(self._worst, with_values)

    def reason_of(self, judged: Judged, with_values: bool = True) -> Reason:
        unit, found = self.name_of(judged), judged.mismatch
        if found:
            return because("shadow_in", unit=unit, problem=self._told(found, judged, with_values))
        seen = {"unit": unit, "calls": judged.calls}
        if judged.status == "same":
            alike = because("shadow_same", **seen)
        elif judged.sensitivity is None:
            alike = because("shadow_same_results", unit=unit, draws=judged.draws)
        else:
            power = {"draws": judged.draws, "sensitivity": judged.sensitivity}
            alike = because("same_in_distribution", **seen, **power)
        return because("shadow_other_order", finding=alike) if judged.in_another_order else alike

    def first_with(self, *kinds: str) -> Judged | None:
        """Return the first unit with such a mismatch."""
        return next((e for e in self.outermost if e.mismatch and e.mismatch.kind in kinds), None)

    def name_of(self, judged: Judged) -> str:
        after = judged.rewritten.after
        return name_of(self.candidate.files[after.file], after)

    def place_of(self, judged: Judged) -> Location:
        after = judged.rewritten.after
        return Location.at(self.candidate.files[after.file], after.first_line)

    @property
    def _worst(self) -> Judged:
        return min(
            self.outermost, key=lambda e: (_WORST_FIRST.index(e.status), -e.in_another_order)
        )

    def _told(self, found: Mismatch, judged: Judged, with_values: bool) -> Reason:
        told = because(found.kind, subject=found.subject, detail=found.detail, error=found.error)
        if found.line:
            file = self.candidate.files[judged.rewritten.after.file]
            told = because("shadow_at_line", problem=told, place=file.place(found.line))
        if found.values and with_values:
            told = because("shadow_with_values", problem=told, values=found.values)
        if found.arguments:
            told = because("shadow_in_a_call", problem=told, arguments=found.arguments)
        return told


class Shadows:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._captured: dict[str, set[Unit]] = {}  # The key is the baseline's.
        self._known: dict[str, Shadowed] = {}

    def describe(self, baseline: Version, units: Sequence[Unit]) -> dict[Unit, Calls]:
        """Describe the real calls of those units that a short run reaches."""
        try:
            plan = ShadowPlan([[unit] for unit in units])
            found = self._shadowed("Capturing calls", baseline, plan, keeps=True) if units else None
        except ScriptFailed:
            return {}
        return {calls.unit: calls for calls in found.calls} if found else {}

    def judge(self, baseline: Version, candidate: Version, is_final: bool = False) -> Shadowing:
        """Judge an edit. If it `is_final`, more draws are made and no process is left waiting."""
        try:
            edit, stands_alone = split(baseline, candidate)
        except ProfineError:  # A file's syntax may be newer than this Python's.
            return Shadowing(candidate, [])
        if not edit.rewritten:
            return Shadowing(candidate, [])
        units = [list(_units_of(rewritten)) for rewritten in edit.rewritten]
        plan = ShadowPlan(units, edit)
        known = self._known.get(f"{baseline.key} {plan}")
        if is_final and not (known and not any(each.draws for each in known.judged)):
            plan = replace(plan, draws_s=_THOROUGH_S)
        try:
            found = self._shadowed("Making shadow calls", baseline, plan, keeps=not is_final)
        except ScriptFailed as error:
            return Shadowing(candidate, [], problem=because("shadow_failed", error=error))
        return Shadowing(candidate, found.judged, stands_alone and len(found.judged) == 1)

    def _shadowed(
        self, activity: str, baseline: Version, plan: ShadowPlan, keeps: bool
    ) -> Shadowed:
        if (question := f"{baseline.key} {plan}") not in self._known:
            found = self._resumed(activity, baseline, plan) or self._fresh(
                activity, baseline, plan, keeps
            )
            self._known[question] = found
        return self._known[question]

    def _resumed(self, activity: str, baseline: Version, plan: ShadowPlan) -> Shadowed | None:
        if key_of(baseline, plan) not in self._launcher.kept.runs:
            return None
        captured = self._captured[baseline.key]
        if any(captured.isdisjoint(group) for group in plan.units):
            return None
        results = self._launcher.resume(activity, {BASELINE: baseline}, plan, keeps=True)
        return results[0].shadowed if results else None

    def _fresh(self, activity: str, baseline: Version, plan: ShadowPlan, keeps: bool) -> Shadowed:
        kept, key = self._launcher.kept, key_of(baseline, plan)
        kept.release(key)
        plan = replace(plan, also=list(self._captured.get(baseline.key, ())) if keeps else [])
        run = self._launcher.run(activity, {BASELINE: baseline}, plan, SEED, keeps)[BASELINE]
        found = run.result.shadowed or Shadowed()
        self._captured[baseline.key] = {calls.unit for calls in found.calls}
        if run.ended.is_kept:
            if not kept.runs:
                kept.capacity = runs_that_fit([run])
            address = run.job.address_of(run.ended.run)
            kept.runs[key] = KeptRun(run.job.id, address, plan, run.result, steps=0)
        return found


def _units_of(rewritten: Rewritten) -> Iterator[Unit]:
    yield rewritten.before
    yield from (part.before for part in rewritten.parts)
