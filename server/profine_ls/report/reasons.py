"""Sentences for reasons, from `reasons.toml`, and the records that hold both."""

import string
import tomllib
from pathlib import Path
from typing import Any

from profine_ls.records.analysis import FindingEntry
from profine_ls.records.base import Location
from profine_ls.records.cells import with_cells
from profine_ls.records.changes import Equivalence, SkippedEdit
from profine_ls.records.reasons import Reason
from profine_ls.rules.engine import Issue

SENTENCES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "error":  # This formats a relative error.
            return f"{100 * value:.2g}%" if value < 0.995 else "100% or more"
        return sentence(value) if isinstance(value, Reason) else format(value, format_spec)


def sentence(reason: Reason) -> str:
    template = SENTENCES.get(reason.code, reason.code)
    if "cell" in reason.data:
        template = template.replace("{file}:{line}", "{file}, line {line}")
        template = template.replace("line {line}", "cell {cell}, line {cell_line}")
    return _Formatter().format(template, **reason.data)


def skipped_edit(rule: str, reason: Reason) -> SkippedEdit:
    return SkippedEdit(rule=rule, reason=sentence(reason), cause=reason)


def with_sentences(equivalence: Equivalence) -> Equivalence:
    return equivalence.model_copy(update={"reasons": list(map(sentence, equivalence.causes))})


def message_of(issue: Issue) -> str:
    declined = f" No automatic fix: {sentence(issue.obstacle)}." if issue.obstacle else ""
    return with_cells(issue.finding.message + declined, issue.program.sources)


def entry_of(issue: Issue) -> FindingEntry:
    source = issue.finding.module.source
    return FindingEntry(
        **dict(Location.at(source, issue.span.start.line)),
        rule=issue.rule,
        column=source.as_typed(issue.span.start)[0].column + 1,
        message=message_of(issue),
        fixable=issue.fixable,
        edit_class=issue.entry.edit_class,
        level=issue.entry.level,
        fix_level=issue.fix_level,
        obstacle=issue.obstacle,
    )
