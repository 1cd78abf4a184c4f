"""A stored profile, seen from the code as it is now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from profine_ls.analysis.python.program import Program, RecordedRun
from profine_ls.errors import ProfineError
from profine_ls.records.base import Location, release_of
from profine_ls.records.profile import MIN_HOT_SHARE, LineCost, ProfileRecord, RunLine
from profine_ls.records.reasons import Reason, because
from profine_ls.records.runs import RunRecord
from profine_ls.rules.base import Rule
from profine_ls.rules.engine import Issue
from profine_ls.rules.registry import rule_for
from profine_ls.settings.tables import Optimization
from profine_ls.source.moves import followed_lines, same_lines
from profine_ls.source.project import Files, Project
from profine_ls.source.text import SourceFile
from profine_ls.store.folder import Store, read_record


class Cost(NamedTuple):
    share: float
    ms: float
    run_share: float  # This is a share of the profile's `whole`, and `share` is of the step.
    whole: str
    whole_step: bool = False  # The cost is the time that a switch can act on, not that of lines.
    outside_share: float = 0.0  # This part of `run_share` lies outside the steps.

    def is_noticeable(self, least_share: float) -> bool:
        return max(self.share, self.run_share) >= least_share


@dataclass(frozen=True)
class Measurements:
    profile: ProfileRecord
    snapshot: Files

    @classmethod
    def of(cls, store: Store, profile: ProfileRecord) -> "Measurements":
        try:
            return cls(
                profile, store.snapshot(read_record(RunRecord, store.run_folder(profile.run_id)))
            )
        except ProfineError:  # The run was pruned, so no line can be matched.
            return cls(profile, {})

    @property
    def run(self) -> RecordedRun | None:
        facts = self.profile.facts
        return RecordedRun(facts, self.snapshot) if facts and self.snapshot else None

    @property
    def files(self) -> list[str]:
        """Return the files that a fix may change: the code, and the configuration that it read."""
        return [*self.snapshot, *(self.profile.facts.configuration if self.profile.facts else ())]

    def program(self, project: Project, paths: Iterable[str] = ()) -> Program:
        """Return a program of these files and those of the run, as they are now."""
        return Program(project, [*paths, *self.snapshot], self.profile, self.run)

    def line_costs(self, file: SourceFile) -> dict[int, LineCost | None]:
        """Map each current line number to its cost, or to None if it never ran in the step.

        Lines that changed since the profile are absent.
        """
        if file.path not in self.snapshot:
            return {}
        costs = {cost.line: cost for cost in self.profile.lines if cost.file == file.path}
        moved = same_lines(self.snapshot[file.path], file)
        return {now: costs.get(then) for then, now in moved.items()}

    def outside_lines(self, file: SourceFile) -> list[RunLine]:
        """Return the unchanged lines that take time outside the steps, with today's numbers."""
        moved = same_lines(self.snapshot[file.path], file) if file.path in self.snapshot else {}
        own = (line for line in self.profile.outside_lines if line.file == file.path)
        return [
            line.model_copy(update={"line": moved[line.line]}) for line in own if line.line in moved
        ]

    def stale_costs(self, file: SourceFile) -> dict[int, LineCost]:
        """Return what the noticeable lines that have changed used to cost, by today's number."""
        own = (cost for cost in self.profile.lines if cost.file == file.path)
        costs = {cost.key: cost for cost in own if cost.share >= MIN_HOT_SHARE}
        followed = followed_lines(self.snapshot, {file.path: file}, costs)
        stale = {followed[key][1]: cost for key, cost in costs.items() if key in followed}
        same = self.line_costs(file)
        return {line: cost for line, cost in stale.items() if line not in same}

    def today(self, place: Location, project: Project) -> Location | None:
        """Find a profiled line in today's code, changed or not. Return None if it is gone."""
        try:
            now = project.read(place.file)
        except ProfineError:
            return None
        found = followed_lines(self.snapshot, {now.path: now}, [place.key]).get(place.key)
        return Location.at(now, found[1]) if found else None

    def cost_of(self, issues: Sequence[Issue], sources: Files) -> Cost | None:
        """Return what the issues' lines cost together, or None if that was not measured."""
        lines = {place for issue in issues for place in issue.cost_lines}
        if issues and not lines:
            return self.relieved_by(issues[0].entry)
        by_file = {path: self.line_costs(sources[path]) for path in {path for path, _ in lines}}
        known = [by_file[path][line] for path, line in lines if line in by_file[path]]
        if not known or self.profile.granularity != "line":
            return None
        costs = [cost for cost in known if cost is not None]
        if not costs and len(known) < len(lines):
            return None
        shares = self.profile.run_shares
        run_share = sum(
            shares.get((path, then), 0.0)
            for path in by_file.keys() & self.snapshot.keys()
            for then, now in same_lines(self.snapshot[path], sources[path]).items()
            if (path, now) in lines
        )
        share, ms = sum(cost.share for cost in costs), sum(cost.cost_ms for cost in costs)
        outside = (line for path in by_file for line in self.outside_lines(sources[path]))
        outside_share = sum(line.outside_share for line in outside if line.key in lines)
        return Cost(share, ms, run_share, self.profile.whole, outside_share=outside_share)

    def relieved_by(self, entry: Optimization) -> Cost | None:
        for mode in self.profile.modes:
            if mode.name == entry.turns_off and mode.ms and mode.share:
                return self._of_the_step(mode.share, mode.ms)
        lines = self.profile.lines
        total = sum(line.cost_ms for line in lines)
        if not (entry.relieves and total and self.profile.shows_bounds):
            return None
        ms = sum(line.bounds_ms.get(bound, 0.0) for line in lines for bound in entry.relieves)
        share = ms / total * sum(line.share for line in lines)
        return self._of_the_step(share, ms)._replace(whole_step=True)

    def _of_the_step(self, share: float, ms: float) -> Cost:
        return Cost(share, ms, share * self.profile.share_of_the_steps, self.profile.whole)

    def why_no_effect(self, rule: str, entry: Optimization) -> Reason | None:
        found = rule_for(rule, entry)
        own = found.no_effect(self.profile) if isinstance(found, Rule) else None
        return _missing_need(entry, self.profile) or own


def _missing_need(entry: Optimization, profile: ProfileRecord) -> Reason | None:
    environment = profile.environment
    on_cpu, capability = environment.device == "cpu", environment.compute_capability
    version = release_of(environment.torch or "")
    tools = profile.observed.tools if profile.observed else None
    if on_cpu and entry.needs_gpu:
        return because("needs_gpu")
    if capability and capability < (entry.min_compute_capability or 0):
        return because("needs_capability", needed=entry.min_compute_capability, found=capability)
    if version and entry.min_torch and version < entry.min_torch:
        return because("needs_torch", version="{}.{}".format(*entry.min_torch))
    if version and on_cpu and entry.min_torch_on_cpu and version < entry.min_torch_on_cpu:
        return because("needs_torch_on_cpu", version="{}.{}".format(*entry.min_torch_on_cpu))
    if entry.needs_tool and tools is not None and entry.needs_tool not in tools:
        return because("needs_tool", tool=entry.needed_tool)
    return None


def latest_measurements(store: Store, script: str) -> Measurements | None:
    for run in store.runs():
        if run.script == script and run.kind != "benchmark":
            profile = store.load(ProfileRecord, store.run_folder(run.id))
            return Measurements(profile, store.snapshot(run))
    return None
