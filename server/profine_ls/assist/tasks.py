"""The edits that an LLM can be asked for: a catalog entry without a rewrite, or a hot line."""

import posixpath
import re
from dataclasses import dataclass

from profine_ls.analysis.python.program import Program
from profine_ls.records.analysis import FindingEntry
from profine_ls.records.base import EditClass, Location
from profine_ls.report.reasons import entry_of
from profine_ls.rules.engine import find_issues
from profine_ls.rules.registry import is_built_in
from profine_ls.settings.tables import Optimization

_PLACE = re.compile(r"(?:llm:)?(.+):(\d{1,9})")


@dataclass(frozen=True)
class Task:
    rule: str
    title: str
    places: list[Location]  # in the code that is to be edited
    entry: Optimization | None = None
    findings: tuple[FindingEntry, ...] = ()

    @property
    def edit_class(self) -> EditClass:
        return class_of(self.entry)


def class_of(entry: Optimization | None) -> EditClass:
    """The model has no say in it, and an entry loosens it only by naming a class."""
    is_named = entry is not None and "edit_class" in entry.model_fields_set
    return EditClass.loosest(
        EditClass.REORDERED, *([entry.edit_class] if entry and is_named else [])
    )


def is_advice(rule: str, entry: Optimization) -> bool:
    return entry.advice_only or not is_built_in(rule, entry)


def entry_task(program: Program, rule: str, entry: Optimization) -> Task | None:
    """None if the entry matches nothing, or if its rule has a fix of its own."""
    issues = find_issues(program, {rule: entry}, requested=[rule])
    if not issues or any(issue.fixable for issue in issues):
        return None
    findings = tuple(entry_of(issue) for issue in issues)
    return Task(rule, entry.title, list(findings), entry, findings)


def line_task(place: Location, named_after: Location | None = None) -> Task:
    """`named_after` is the same line in the user's own code, if earlier edits have moved it."""
    name = named_after or place
    return Task(line_rule(name), f"Rewrite {name}", [place])


def line_rule(place: Location) -> str:
    return f"llm:{place.file}:{place.line}"


def place_named(name: str) -> Location | None:
    found = _PLACE.fullmatch(name)
    return Location(file=posixpath.normpath(found[1]), line=int(found[2])) if found else None
