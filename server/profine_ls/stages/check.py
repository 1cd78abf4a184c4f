"""Static findings over files and folders, with their fixes."""

import gc
import multiprocessing
import signal
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal

import psutil

from profine_ls.analysis.python.batches import MAX_BYTES, Batch, batches_of
from profine_ls.analysis.python.module import forget_modules
from profine_ls.analysis.python.program import Program
from profine_ls.errors import ProfineError
from profine_ls.records.analysis import CheckRecord, FindingEntry
from profine_ls.records.base import EditClass
from profine_ls.records.reasons import Reason
from profine_ls.report.reasons import entry_of, message_of
from profine_ls.rules.engine import Issue, find_issues
from profine_ls.rules.fixing import fix_all
from profine_ls.rules.installed_torch import Installed, why_it_may_crash
from profine_ls.runners.load import usable_cores
from profine_ls.settings.tables import Optimization
from profine_ls.source.edits import unchanged_lines, unified_diff
from profine_ls.source.project import Files, Project, UnusableName, python_files
from profine_ls.source.writing import apply_to_disk

Action = Literal["report", "fix", "diff"]

_WORKER_BYTES = 600_000_000


def check(
    project: Project,
    targets: Sequence[Path],
    catalog: Mapping[str, Optimization],
    action: Action = "report",
    unsafe_fixes: bool = False,
    requested: Collection[str] = (),
    installed: Sequence[Installed | None] = (None,),
) -> CheckRecord:
    """Unsafe fixes are held to the `installed` releases of torch, where None is an unknown one."""
    paths: dict[str, None] = {}
    errors = []
    for file in _files(targets):
        try:
            paths[project.relative(file)] = None
        except UnusableName as error:
            errors.append(str(error))
    workers = _workers()
    batches = batches_of(project, list(paths), workers)
    objections = {
        rule: reason
        for rule, entry in catalog.items()
        if unsafe_fixes and (reason := why_it_may_crash(entry, installed))
    }
    request = _Request(project, dict(catalog), action, unsafe_fixes, list(requested), objections)
    parts = _in_parallel(request, batches, workers) if batches[1:] else [request.check(batches[0])]
    originals = {path: file for part in parts for path, file in part.originals.items()}
    edited = {path: file for part in parts for path, file in part.edited.items()}
    if action == "fix":
        apply_to_disk(project.root, originals, edited)
    return CheckRecord(
        findings=_by_file(part.findings for part in parts),
        fixed=_by_file(part.fixed for part in parts),
        diff=None if action == "report" else unified_diff(originals, edited),
        errors=errors + [error for part in parts for error in part.errors],
    )


@dataclass
class _Part:
    findings: list[FindingEntry]
    errors: list[str]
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
    objections: Mapping[str, Reason]  # to the unsafe fixes of these rules

    def check(self, batch: Batch) -> _Part:
        """Only the batch's own files are edited, so no two batches edit the same one."""
        paths = dict.fromkeys(batch.own)
        program = Program(self.project, paths, neighbours=batch.neighbours, max_bytes=MAX_BYTES)
        issues = self._issues(program, paths)
        crashes = [i for i in issues if i.obstacle and i.obstacle.code == "rule_crashed"]
        errors = [str(program.errors[path]) for path in paths if path in program.errors]
        errors += [f"{crash.path}: {message_of(crash)}" for crash in crashes]
        part = _Part(_entries(issues), errors)
        if self.action == "report":
            return part

        wanted = list(filter(self._is_wanted, issues))
        fixed = fix_all(program, wanted, self.catalog, paths, without_benchmark=True)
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

    def check_in_worker(self, batch: Batch) -> _Part:
        forget_modules()
        gc.collect()
        return self.check(batch)


def _as_first_found(fixed: Sequence[Issue], found: Sequence[Issue]) -> list[Issue]:
    """Earlier fixes move the lines of later ones, and users know the text as it was."""
    first = {(issue.rule, issue.path, *issue.span.start): issue for issue in found}
    originals = {issue.path: issue.finding.module.source for issue in found}
    origins = cache(lambda source: unchanged_lines(source, originals[source.path]))
    issues = []
    for issue in fixed:
        line, column = issue.span.start
        origin = origins(issue.finding.module.source).get(line, 0)
        issues.append(first.get((issue.rule, issue.path, origin, column), issue))
    return sorted(issues, key=lambda issue: (issue.path, issue.span))


def _workers() -> int:
    by_memory = int(psutil.virtual_memory().available // _WORKER_BYTES)
    return max(1, min(len(usable_cores()), by_memory))


def _in_parallel(request: _Request, batches: Sequence[Batch], workers: int) -> list[_Part]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(workers, len(batches)), context, _prepare_worker) as pool:
        try:
            return list(pool.map(request.check_in_worker, batches))
        except BrokenProcessPool as error:
            message = "A process that checks files was killed, perhaps for lack of memory."
            raise ProfineError(message) from error


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # without a traceback of its own
    gc.disable()  # a batch makes millions of objects, and keeps nearly all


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
