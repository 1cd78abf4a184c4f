"""Everything that an editor shows for one file."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from profine_ls.errors import ProfineError
from profine_ls.reading.frameworks import LIBRARIES
from profine_ls.reading.module import Module
from profine_ls.reading.program import Program
from profine_ls.reading.training import Training
from profine_ls.records.profile import LineCost, ProfileRecord
from profine_ls.records.runs import RunRecord
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.source.project import Project
from profine_ls.source.text import SourceFile
from profine_ls.workflows.context import Context
from profine_ls.workflows.measurements import Cost, Measurements
from profine_ls.workflows.store import Store, read_record


@dataclass(frozen=True)
class RatedIssue:
    issue: Issue
    cost: Cost | None
    no_effect: str | None


@dataclass(frozen=True)
class Inspection:
    source: SourceFile
    program: Program
    issues: list[RatedIssue]
    profile: ProfileRecord | None
    line_costs: dict[int, LineCost]
    # Lines from which it makes sense to start a profile.
    launch_lines: list[int]

    @property
    def parses(self) -> bool:
        return self.source.path in self.program.modules


class Inspector:
    """Keeps programs between keystrokes, so that one costs only the file that it changed."""

    def __init__(self) -> None:
        self._programs: dict[object, Program] = {}
        self._last: dict[object, tuple[object, Inspection]] = {}

    def forget(self) -> None:
        """For when files may have changed on the disk."""
        self._programs, self._last = {}, {}

    def inspect(self, context: Context, path: str, open_files: Iterable[str] = ()) -> Inspection:
        project = context.project
        measurements = measurements_for(context.store, path)
        profile = measurements.profile if measurements else None
        others = (file for file in open_files if file != path)
        importers = [file for file in others if path in self._program(project, (file,)).modules]
        entries = (path, *filter(None, [profile.script if profile else None]), *importers)
        program = self._program(project, entries, profile)
        inputs = (program, context.catalog, context.requested)
        known = self._last.get((project.root, path))
        if known is None or known[0] != inputs:
            known = (inputs, _inspect(context, path, program, measurements))
            self._last[project.root, path] = known
        return known[1]

    def _program(
        self, project: Project, entries: tuple[str, ...], profile: ProfileRecord | None = None
    ) -> Program:
        key = (project.root, entries, profile and profile.run_id)
        if program := self._programs.get(key):
            changed = [
                file
                for path, file in project.overlays.items()
                if path in program.modules or path in program.errors
                if file != program.project.overlays.get(path)
            ]
            program = program.revised(changed) if changed else program
        self._programs[key] = program = program or Program(project, entries, profile)
        return program


def _inspect(
    context: Context, path: str, program: Program, measurements: Measurements | None
) -> Inspection:
    source = context.project.read(path)
    sources = program.sources if measurements else {}
    issues = [
        RatedIssue(
            issue,
            measurements.cost_of([issue], sources) if measurements else None,
            measurements.why_no_effect(issue.rule, issue.entry) if measurements else None,
        )
        for issue in find_issues(program, context.catalog, [path], context.requested)
    ]
    costs = measurements.line_costs(source) if measurements else {}
    module = program.modules.get(path)
    has_script = bool(program.profile and program.profile.script)
    return Inspection(
        source=source,
        program=program,
        issues=issues,
        profile=program.profile,
        line_costs={line: cost for line, cost in costs.items() if cost is not None},
        launch_lines=_launch_lines(program, module, has_script) if module else [],
    )


def entry_script(context: Context, path: str) -> str:
    """The script to run for a file: itself, unless it is known only as another script's import."""
    runs = [run for run in context.store.runs() if run.script and path in run.files]
    if not runs or any(run.script == path for run in runs):
        return path
    module = Program(context.project, [path]).modules.get(path)
    return path if module and _main_guard(module) else runs[0].script or path


def measurements_for(store: Store, path: str) -> Measurements | None:
    """The newest profile that covers a file."""
    try:
        changed = store.folder_of(RunRecord).stat().st_mtime_ns
        run = next((run for run in _profile_runs(store.folder, changed) if path in run.files), None)
        return _load(store.folder, run.id) if run else None
    except (OSError, ProfineError):
        return None


@lru_cache(maxsize=8)
def _profile_runs(folder: Path, _changed: int) -> list[RunRecord]:
    return [run for run in Store(folder).runs() if run.kind != "benchmark"]


@lru_cache(maxsize=8)
def _load(folder: Path, run_id: str) -> Measurements:
    store = Store(folder)
    return Measurements.of(store, read_record(ProfileRecord, store.run_folder(run_id)))


def _launch_lines(program: Program, module: Module, has_script: bool) -> list[int]:
    if not program.any_related(module, Module.imports_library, *LIBRARIES):
        return []
    loops = program.analysis(Training).loops
    own = [loop.node for loop in loops if loop.module is module]
    guard = _main_guard(module)
    runs_at_top = any(module.function_of(loop) is None for loop in own) or any(
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        for statement in module.tree.body
    )
    if own and (guard or runs_at_top or has_script):
        return [min(loop.lineno for loop in own)]
    return [guard.lineno] if guard else []


def _main_guard(module: Module) -> ast.If | None:
    guards = (s for s in module.tree.body if isinstance(s, ast.If))
    return next((s for s in guards if ast.unparse(s.test) == "__name__ == '__main__'"), None)
