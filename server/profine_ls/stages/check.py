"""Reports the static findings in files and folders, and applies their fixes."""

import gc
import multiprocessing
import signal
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, chain
from pathlib import Path
from typing import Literal

import psutil

from profine_ls.analysis.python.module import forget_modules
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.training_code import is_training_script
from profine_ls.context import Context
from profine_ls.errors import ProfineError
from profine_ls.records.analysis import CheckRecord, FindingEntry, HintEntry
from profine_ls.records.base import EditClass, Location
from profine_ls.records.reasons import Reason
from profine_ls.report.reasons import entry_of, message_of
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.rules.hint import hint_for
from profine_ls.rules.installed_torch import Release, why_it_may_crash
from profine_ls.runners.load import usable_cores
from profine_ls.settings.tables import Optimization
from profine_ls.source.edits import patch, unified_diff
from profine_ls.source.moves import same_lines
from profine_ls.source.project import Files, Project, UnusableName, python_files
from profine_ls.source.writing import apply_to_disk
from profine_ls.store.history import measurements_for
from profine_ls.store.measurements import Measurements

Action = Literal["report", "fix", "diff"]

_WORKER_BYTES = 600_000_000
_BATCH_BYTES = 1_000_000  # Analysis takes about 45 bytes of memory for each byte of source.


def check(
    context: Context,
    targets: Sequence[Path],
    catalog: Mapping[str, Optimization],
    action: Action = "report",
    unsafe_fixes: bool = False,
    requested: Collection[str] = (),
    installed: Sequence[Release | None] = (None,),
) -> CheckRecord:
    """Check the targets, and report, diff or apply the fixes.

    Unsafe fixes must suit the `installed` releases of torch, where None is an unknown one.
    """
    project, paths, errors = context.project, dict[str, None](), []
    for file in _files(targets):
        try:
            paths[project.relative(file)] = None
        except UnusableName as error:
            errors.append(str(error))
    # Only a rule that is named reads the stored profiles, so that all machines find the same.
    named = [rule for rule in requested if rule in catalog and catalog[rule].kind != "lint"]
    found = ((path, measurements_for(context.store, path)) for path in paths if named)
    profiles = {path: measured for path, measured in found if measured and measured.run}
    objections = {
        rule: reason
        for rule, entry in catalog.items()
        if unsafe_fixes and (reason := why_it_may_crash(entry, installed))
    }
    request = _Request(
        project, dict(catalog), action, unsafe_fixes, list(requested), objections, profiles
    )
    parts = _checked(request, list(paths))
    originals = {path: file for part in parts for path, file in part.originals.items()}
    edited = {path: file for part in parts for path, file in part.edited.items()}
    if action == "fix":
        apply_to_disk(project.root, originals, edited)
    return CheckRecord(
        findings=_by_file(part.findings for part in parts),
        hints=[hint for part in parts for hint in part.hints],
        need_profile=named if not profiles or any(part.lacks_a_profile for part in parts) else [],
        fixed=_by_file(part.fixed for part in parts),
        diff=None if action == "report" else unified_diff(originals, edited),
        patch=_patch(project, edited) if action == "diff" else b"",
        errors=errors + [error for part in parts for error in part.errors],
    )


def _patch(project: Project, edited: Files) -> bytes:
    """Return a patch of the files as they are saved, with whatever a notebook holds beside code."""
    saved = {path: project.read(path) for path in edited if (project.root / path).exists()}
    new = {p: saved[p].with_text(file.text) if p in saved else file for p, file in edited.items()}
    return patch(saved, new)


@dataclass
class _Part:
    findings: list[FindingEntry]
    errors: list[str]
    hints: list[HintEntry]
    lacks_a_profile: bool = False  # It is a script, and other scripts have one.
    fixed: list[FindingEntry] = field(default_factory=list)
    originals: Files = field(default_factory=dict)
    edited: Files = field(default_factory=dict)


@dataclass(frozen=True)
class _Request:
    project: Project
    catalog: Mapping[str, Optimization]
    action: Action
    unsafe_fixes: bool
    requested: Collection[str]
    objections: Mapping[str, Reason]  # These reasons rule out the unsafe fixes of some rules.
    profiles: Mapping[str, Measurements]

    def check(self, path: str) -> _Part:
        """Check one file alone, so that its findings do not depend on the other targets."""
        paths, measured = [path], self.profiles.get(path)
        program = (
            measured.program(self.project, paths) if measured else Program(self.project, paths)
        )
        issues = self._issues(program, paths)
        crashes = [i for i in issues if i.obstacle and i.obstacle.code == "rule_crashed"]
        errors = [str(program.errors[path]) for path in paths if path in program.errors]
        errors += [f"{crash.path}: {message_of(crash)}" for crash in crashes]
        part = _Part(_entries(issues), errors, [] if measured else self._hints(program))
        if self.profiles and not measured:
            part.lacks_a_profile = is_training_script(program, path)
        if self.action == "report":
            return part

        wanted = list(filter(self._is_wanted, issues))
        fixed = fix_all(program, wanted, self.catalog, paths, self._is_wanted)
        part.errors += map(str, fixed.errors)
        part.edited = fixed.files
        part.originals = {p: file for p, file in program.sources.items() if p in fixed.files}
        if self.action == "fix":
            part.fixed = _entries(_as_first_found(fixed.issues, issues))
            part.findings = _entries(self._issues(fixed.program, paths))
        return part

    def _issues(self, program: Program, paths: Collection[str]) -> list[Issue]:
        return [
            replace(issue, finding=replace(issue.finding, fix=self.objections[issue.rule]))
            if issue.rule in self.objections and issue.fix_level == "unsafe"
            else issue
            for issue in find_issues(program, self.catalog, paths, self.requested)
        ]

    def _is_wanted(self, issue: Issue) -> bool:
        if issue.fix_level == "unsafe":
            return self.unsafe_fixes and issue.entry.edit_class is not EditClass.CHANGES_TRAINING
        return issue.fix_level == "safe"

    def _hints(self, program: Program) -> list[HintEntry]:
        modules = program.modules.values()
        hints = filter(None, (hint_for(program, module, self.catalog) for module in modules))
        return [
            HintEntry(**dict(Location.at(module.source, node.lineno)), message=message)
            for module, node, message in hints
        ]

    def check_batch(self, paths: Sequence[str]) -> list[_Part]:
        forget_modules()
        gc.collect()
        return list(map(self.check, paths))


def _as_first_found(fixed: Sequence[Issue], found: Sequence[Issue]) -> list[Issue]:
    """Return the fixed issues at their original lines, which earlier fixes may have moved."""
    first = {(issue.rule, issue.path, *issue.span.start): issue for issue in found}
    originals = {issue.path: issue.finding.module.source for issue in found}
    origins = cache(lambda source: same_lines(source, originals[source.path]))
    issues = []
    for issue in fixed:
        line, column = issue.span.start
        origin = origins(issue.finding.module.source).get(line, 0)
        issues.append(first.get((issue.rule, issue.path, origin, column), issue))
    return sorted(issues, key=lambda issue: (issue.path, issue.span))


def _workers() -> int:
    by_memory = int(psutil.virtual_memory().available // _WORKER_BYTES)
    return max(1, min(len(usable_cores()), by_memory))


def _checked(request: _Request, paths: Sequence[str]) -> list[_Part]:
    batches: dict[int, list[str]] = defaultdict(list)
    for path, size in zip(paths, accumulate(map(request.project.size, paths)), strict=True):
        batches[size // _BATCH_BYTES].append(path)
    if len(batches) < 2:
        return list(map(request.check, paths))
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(_workers(), len(batches)), context, _prepare_worker) as pool:
        try:
            return list(chain(*pool.map(request.check_batch, batches.values())))
        except BrokenProcessPool as error:
            message = "A process that checks files was killed, perhaps for lack of memory."
            raise ProfineError(message) from error


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # On Ctrl-C, a worker ends without a traceback.
    gc.disable()  # A batch makes millions of objects, and keeps nearly all.


def _by_file(lists: Iterable[list[FindingEntry]]) -> list[FindingEntry]:
    return sorted(chain.from_iterable(lists), key=lambda finding: finding.file)


def _files(targets: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for target in targets:
        if not target.exists():
            raise ProfineError("No such file or folder.", str(target))
        files += python_files(target) if target.is_dir() else [target]
    return files


def _entries(issues: Sequence[Issue]) -> list[FindingEntry]:
    return [entry_of(issue) for issue in issues]
