"""Finds what the check's runs reached, and whether the changed code ran at all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from profine_ls.comparison.runs import Runs
from profine_ls.comparison.training import evaluation, outcomes, reports
from profine_ls.probe.wire.evidence import CLIPPING_LIMIT
from profine_ls.records.base import Location
from profine_ls.records.changes import Coverage, Part
from profine_ls.records.reasons import Reason, because
from profine_ls.source.project import Files
from profine_ls.source.text import Lines


@dataclass(frozen=True)
class Change:
    """Holds the lines of one change, which is tested if any of them ran on either side."""

    in_baseline: Lines = frozenset()
    in_candidate: Lines = frozenset()
    files: Files = field(default_factory=dict, compare=False)  # These hold its lines.
    is_excused: bool = False  # It cannot affect the training, so it need not run.
    shown_at: Location | None = None  # It is set if its lines are those of a third version.

    @property
    def place(self) -> Location:
        if self.shown_at:
            return self.shown_at
        file, line = min(self.in_candidate or self.in_baseline)
        return Location.at(self.files[file], line)


def untested(changes: Iterable[Change], compared: Sequence[Runs]) -> list[Change]:
    before = {line for runs in compared for line in runs.baseline.lines_run}
    after = {line for runs in compared for line in runs.candidate.lines_run}
    return [
        change
        for change in changes
        if before.isdisjoint(change.in_baseline) and after.isdisjoint(change.in_candidate)
    ]


def coverage_of(compared: Sequence[Runs], changes: Iterable[Change]) -> Coverage:
    """Return what the runs reached. The first runs are those whose gradients were compared."""
    sides = [runs.evidence for runs in compared]
    first, steps = sides[0][0], len(sides[0][0].steps)
    epochs = 1 + len({epoch.step for epoch in first.epochs if epoch.trains and epoch.step < steps})
    reached: dict[Part, bool] = {
        "gradients": True,
        "state": True,
        "later_epochs": any(epoch.trains for before, _ in sides for epoch in before.epochs),
        "evaluation": any(evaluation.was_compared(*pair) for pair in sides),
        "saving": any(any(outcomes.paired_saves(*pair)) for pair in sides),
    }
    if any(before.files or before.metrics for before, _ in sides):
        reached["reports"] = any(reports.were_compared(*pair) for pair in sides)
    if first.plans:
        reached["schedules"] = True
    return Coverage(
        steps=steps,
        epochs=epochs,
        furthest_step=max(len(runs.baseline.losses) for runs in compared),
        compared=[part for part, was_reached in reached.items() if was_reached],
        not_reached=[part for part, was_reached in reached.items() if not was_reached],
        changes_not_run=[change.place for change in untested(changes, compared)],
    )


def left_out_by_candidate(compared: Sequence[Runs], coverage: Coverage) -> Reason | None:
    """Return something that only the baseline did. The candidate may yet do it later."""
    sides = [runs.evidence for runs in compared]
    if "evaluation" in coverage.not_reached and any(evaluation.evaluates(s[0]) for s in sides):
        return because("evaluation_not_compared")
    saved = [{save.name for pair in sides for save in pair[side].saves} for side in (0, 1)]
    if missing := saved[0] - saved[1]:
        return because("save_not_compared", file=min(missing))
    if missing := sides[0][0].plans.keys() - sides[0][1].plans.keys() - {CLIPPING_LIMIT}:
        return because("plan_not_compared", name=min(missing))
    return reports.left_out(sides)
