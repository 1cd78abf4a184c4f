"""Static findings over files and folders, with their fixes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal

from profine_ls.analysis.python.program import Program
from profine_ls.errors import ProfineError
from profine_ls.records.analysis import CheckRecord, FindingEntry
from profine_ls.records.base import EditClass
from profine_ls.report.reasons import entry_of, message_of
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.settings.tables import Optimization
from profine_ls.source.edits import unified_diff
from profine_ls.source.project import Project, UnusableName, python_files
from profine_ls.source.writing import apply_to_disk

Action = Literal["report", "fix", "diff"]

_SAFE = {EditClass.EXACT}
_UNSAFE = {EditClass.EXACT, EditClass.REORDERED, EditClass.REDUCED_PRECISION}


def check(
    project: Project,
    targets: Sequence[Path],
    catalog: Mapping[str, Optimization],
    action: Action = "report",
    unsafe_fixes: bool = False,
    requested: Collection[str] = (),
) -> CheckRecord:
    paths: dict[str, None] = {}
    errors = []
    for file in _files(targets):
        try:
            paths[project.relative(file)] = None
        except UnusableName as error:
            errors.append(str(error))
    program = Program(project, paths)
    errors += [str(program.errors[path]) for path in paths if path in program.errors]
    issues = find_issues(program, catalog, paths, requested)
    crashes = [i for i in issues if i.obstacle and i.obstacle.code == "rule_crashed"]
    errors += [f"{crash.path}: {message_of(crash)}" for crash in crashes]
    if action == "report":
        return CheckRecord(findings=_entries(issues), errors=errors)

    allowed = _UNSAFE if unsafe_fixes else _SAFE
    wanted = [issue for issue in issues if issue.entry.edit_class in allowed]
    fixed = fix_all(program, wanted, catalog, paths, without_benchmark=True)
    errors += map(str, fixed.errors)
    diff = unified_diff(program.sources, fixed.files)
    if action == "diff":
        return CheckRecord(findings=_entries(issues), diff=diff, errors=errors)
    apply_to_disk(project.root, program.sources, fixed.files)
    remaining = find_issues(fixed.program, catalog, paths, requested)
    done = {(issue.rule, issue.path) for issue in fixed.issues}
    originals = [issue for issue in issues if issue.fixable and (issue.rule, issue.path) in done]
    return CheckRecord(
        findings=_entries(remaining), fixed=_entries(originals), diff=diff, errors=errors
    )


def _files(targets: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for target in targets:
        if not target.exists():
            raise ProfineError("No such file or folder.", str(target))
        files += python_files(target) if target.is_dir() else [target]
    return files


def _entries(issues: Sequence[Issue]) -> list[FindingEntry]:
    return [entry_of(issue) for issue in issues]
