"""Everything that an editor shows for one file."""

import ast
from dataclasses import dataclass, field
from functools import cached_property

from profine_ls.analysis.python.program import Program
from profine_ls.analysis.training_code import is_model_class
from profine_ls.attribution.waiting import awaited_line
from profine_ls.context import Context
from profine_ls.editor.entry_scripts import launch_line
from profine_ls.records.base import Location
from profine_ls.records.profile import LineCost, ProfileRecord
from profine_ls.records.reasons import Reason
from profine_ls.report.notes import Note, notes_of
from profine_ls.report.profile_view import HotLine, ranked_lines
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.rules.hint import Hint, hint_for
from profine_ls.source.moves import same_lines
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile
from profine_ls.store.history import costs_shown_in, measurements_for
from profine_ls.store.measurements import Cost, Measurements


@dataclass(frozen=True)
class RatedIssue:
    issue: Issue
    cost: Cost | None
    no_effect: Reason | None
    is_shown: bool = False  # Its lines show their own costs.


@dataclass(frozen=True)
class Inspection:
    """An inspection computes each part on first use, so use it only on the analysis thread."""

    context: Context
    source: SourceFile
    program: Program
    measurements: Measurements | None  # These are the script's, which rate the findings.
    shown: Measurements | None  # The lines show these costs, which may be of one module.
    _everywhere: dict[str, list[Issue]] = field(default_factory=dict)

    @property
    def parses(self) -> bool:
        return self.source.path in self.program.modules

    @property
    def profile(self) -> ProfileRecord | None:
        return self.shown.profile if self.shown else None

    @cached_property
    def issues(self) -> list[RatedIssue]:
        context, measured = self.context, self.measurements
        found = find_issues(self.program, context.catalog, [self.source.path], context.requested)
        if measured is None:
            return [RatedIssue(issue, None, None) for issue in found]
        sources = self.program.sources
        shown = {(self.source.path, line) for line in self.hot_lines}
        return [
            RatedIssue(
                issue,
                measured.cost_of([issue], sources),
                measured.why_no_effect(issue.rule, issue.entry),
                is_shown=bool(issue.cost_lines) and issue.cost_lines <= shown,
            )
            for issue in found
        ]

    @cached_property
    def alternatives(self) -> list[Issue]:
        """Return the findings that are shown only on request."""
        shown = {(rated.issue.rule, rated.issue.span) for rated in self.issues}
        catalog = self.context.catalog
        found = find_issues(self.program, catalog, [self.source.path], requested=catalog)
        return [issue for issue in found if (issue.rule, issue.span) not in shown]

    @cached_property
    def hint(self) -> Hint | None:
        module = None if self.measurements else self.program.modules.get(self.source.path)
        return hint_for(self.program, module, self.context.catalog) if module else None

    @cached_property
    def line_costs(self) -> dict[int, LineCost]:
        costs = self.shown.line_costs(self.source) if self.shown else {}
        return {line: cost for line, cost in costs.items() if cost is not None}

    @cached_property
    def hot_lines(self) -> dict[int, HotLine]:
        """Return the noticeable lines that have not changed, by their current line number."""
        measured, path = self.shown, self.source.path
        if measured is None or path not in measured.snapshot:
            return {}
        moved = same_lines(measured.snapshot[path], self.source)
        own = (hot for hot in ranked_lines(measured.profile) if hot.file == path)
        return {moved[hot.line]: hot for hot in own if hot.line in moved}

    @cached_property
    def stale_costs(self) -> dict[int, LineCost]:
        return self.shown.stale_costs(self.source) if self.shown else {}

    @cached_property
    def notes(self) -> dict[int, list[Note]]:
        """Return the profile's notes on unchanged lines, by their current line number."""
        measured, path = self.shown, self.source.path
        if measured is None or path not in measured.snapshot:
            return {}
        own = [
            note for note in notes_of(measured.profile) if note.place and note.place.file == path
        ]
        moved = same_lines(measured.snapshot[path], self.source) if own else {}
        notes: dict[int, list[Note]] = {}
        for note in own:
            if note.place and note.place.line in moved:
                notes.setdefault(moved[note.place.line], []).append(note)
        return notes

    @cached_property
    def launch_line(self) -> int | None:
        module = self.program.modules.get(self.source.path)
        return launch_line(self.program, module) if module else None

    @cached_property
    def module_classes(self) -> list[ast.ClassDef]:
        """Return the torch module classes that can be imported from the file."""
        if (module := self.program.modules.get(self.source.path)) is None:
            return []
        return [
            node
            for node in module.nodes(ast.ClassDef)
            if not (module.function_of(node) or module.class_of(node))
            if is_model_class(self.program, module, node)
        ]

    def fixable_everywhere(self, issue: Issue) -> list[Issue]:
        """Return the fixable findings of the same rule in all files."""
        if issue.rule not in self._everywhere:
            rules = {issue.rule: issue.entry}
            program = self.program
            if self.measurements is None:  # The program then holds this file alone.
                program = Program.with_imports(program.project, [self.source.path])
            found = find_issues(program, rules, None, self.context.requested)
            self._everywhere[issue.rule] = [other for other in found if other.fixable]
        return self._everywhere[issue.rule]

    def awaited_by(self, cost: LineCost) -> Location | None:
        """Return the current location of the line that this one waits for."""
        if self.shown is None:
            return None
        awaited = awaited_line(self.shown.profile, cost)
        return self.shown.today(awaited, self.program.project) if awaited else None


class Inspector:
    """An inspector keeps parsed programs, so that a keystroke costs only the file it changed."""

    def __init__(self) -> None:
        self._programs: dict[object, Program] = {}
        self._last: dict[object, tuple[object, Inspection]] = {}

    def forget(self) -> None:
        """Drop the cached programs, since files may have changed on disk."""
        self._programs, self._last = {}, {}

    def inspect(self, context: Context, path: str) -> Inspection:
        project = context.project
        measurements = measurements_for(context.store, path)
        program = self._program(project, path, measurements)
        shown = costs_shown_in(context.store, path, measurements)
        inputs = (program, context.catalog, context.requested, shown and shown.profile.run_id)
        known = self._last.get((project.root, path))
        if known is None or known[0] != inputs:
            known = (inputs, Inspection(context, project.read(path), program, measurements, shown))
            self._last[project.root, path] = known
        return known[1]

    def _program(self, project: Project, path: str, measured: Measurements | None) -> Program:
        key = (project.root, path, measured and measured.profile.run_id)
        if (program := self._programs.get(key)) is None:
            program = measured.program(project, [path]) if measured else Program(project, [path])
        known = program.project.overlays
        changed = {path: file for path, file in project.overlays.items() if file != known.get(path)}
        self._programs[key] = program = program.revised(changed) if changed else program
        return program
