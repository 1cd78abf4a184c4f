"""Describes an edit that the user has not accepted yet."""

from collections.abc import Sequence
from dataclasses import dataclass

from profine_ls.analysis.python.program import Program
from profine_ls.records.changes import AppliedEdit
from profine_ls.rules.engine import Issue
from profine_ls.rules.fixing import apply_fixes, fix_all
from profine_ls.rules.silencing import silenced
from profine_ls.source.project import Files
from profine_ls.source.versions import Version


@dataclass(frozen=True)
class Proposal:
    title: str
    originals: Files
    edited: Files  # These files change or are new.
    edits: Sequence[AppliedEdit] = ()  # A benchmark would test these edits.
    evidence: str = "This edit has not been benchmarked."
    needs_proof: bool = False  # If so, it is applied only after a benchmark.


def between(
    title: str,
    before: Version,
    after: Version,
    edits: Sequence[AppliedEdit],
    evidence: str = Proposal.evidence,
) -> Proposal:
    edited = after.changes_from(before)
    originals = {path: file for path, file in before.all_files.items() if path in edited}
    return Proposal(title, originals, edited, edits, evidence)


def fixing(title: str, program: Program, issues: Sequence[Issue]) -> Proposal:
    entries = {issue.rule: issue.entry for issue in issues}
    levels = {issue.fix_level for issue in issues}
    if len(issues) == 1:
        edited = apply_fixes(issues)
    else:
        fixed = fix_all(program, issues, entries, is_wanted=lambda issue: issue.fix_level in levels)
        if fixed.errors:
            raise fixed.errors[0]
        edited = fixed.files
    edits = [
        AppliedEdit(
            rule=rule,
            title=entry.title,
            edit_class=entry.edit_class,
            files=sorted(edited),
            found_at=[issue.place for issue in issues if issue.rule == rule],
        )
        for rule, entry in entries.items()
    ]
    originals = {
        path: program.project.read(path) for path in edited if program.project.exists(path)
    }
    return Proposal(title, originals, edited, edits, needs_proof="needs_proof" in levels)


def ignoring(title: str, issue: Issue) -> Proposal:
    module = issue.finding.module
    edited = silenced(module, issue.finding.node, issue.rule)
    return Proposal(title, {module.path: module.source}, {module.path: edited})
