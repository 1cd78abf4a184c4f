"""Static findings over files and folders, with their fixes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from profine_ls.errors import ProfineError
from profine_ls.reading.program import Program
from profine_ls.records.analysis import CheckRecord, FindingEntry
from profine_ls.records.base import EditClass
from profine_ls.rules.engine import Issue, apply_fixes, find_issues
from profine_ls.settings.tables import Optimization
from profine_ls.source.edits import unified_diff
from profine_ls.source.project import Project, python_files
from profine_ls.source.text import SourceFile
from profine_ls.source.writing import apply_to_disk

Action = Literal["report", "fix", "diff"]

_MAX_PASSES = 10
_SAFE = {EditClass.EXACT}
_UNSAFE = {EditClass.EXACT, EditClass.REORDERED, EditClass.REDUCED_PRECISION}


def check(
    project: Project,
    targets: Sequence[Path],
    catalog: Mapping[str, Optimization],
    action: Action = "report",
    unsafe_fixes: bool = False,
) -> CheckRecord:
    paths = list(dict.fromkeys(project.relative(file) for file in _files(targets)))
    program = Program(project, paths)
    errors = [str(program.errors[path]) for path in paths if path in program.errors]
    issues = find_issues(program, catalog, paths)
    if action == "report":
        return CheckRecord(findings=_entries(issues), errors=errors)

    allowed = _UNSAFE if unsafe_fixes else _SAFE
    edited: dict[str, SourceFile] = {}
    remaining = issues
    refused: set[str] = set()
    for _ in range(_MAX_PASSES):
        fixable = [i for i in remaining if i.fixable and i.entry.edit_class in allowed]
        if not (pending := {issue.path for issue in fixable} - refused):
            break
        for path in sorted(pending):
            try:
                edited |= apply_fixes(issue for issue in fixable if issue.path == path)
            except ProfineError as error:
                errors.append(str(error))
                refused.add(path)
        remaining = find_issues(Program(project.overlaid(edited), paths), catalog, paths)

    diff = unified_diff(program.sources, edited)
    if action == "diff":
        return CheckRecord(findings=_entries(issues), diff=diff, errors=errors)
    apply_to_disk(project.root, program.sources, edited)
    fixed = [i for i in issues if i.fixable and i.entry.edit_class in allowed and i.path in edited]
    return CheckRecord(
        findings=_entries(remaining), fixed=_entries(fixed), diff=diff, errors=errors
    )


def _files(targets: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for target in targets:
        if not target.exists():
            raise ProfineError("No such file or folder.", str(target))
        files += python_files(target) if target.is_dir() else [target]
    return files


def _entries(issues: Sequence[Issue]) -> list[FindingEntry]:
    return [issue.to_entry() for issue in issues]
